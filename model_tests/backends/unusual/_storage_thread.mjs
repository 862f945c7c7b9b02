// The worker thread of worker_thread.mjs. It answers each call in the order of arrival.
//
// Each scope has one file. No call touches two scopes, so one rename commits any call, a reap of many boxes included.

import path from "node:path";
import { parentPort, workerData as folder } from "node:worker_threads";

import { digest, removeStagedFiles, SnapshotFile } from "./_disk.mjs";

const stagingPrefix = path.join(folder, "staged-");
const files = new Map();

function fileOf(scope) {
  if (!files.has(scope)) {
    // JSON escapes lone surrogates, which UTF-8 would turn into one and the same character.
    const name = `${digest(JSON.stringify(scope))}.json`;
    files.set(scope, new SnapshotFile(path.join(folder, name), stagingPrefix));
  }
  return files.get(scope);
}

removeStagedFiles(stagingPrefix);

parentPort.on("message", (call) => {
  try {
    parentPort.postMessage({ result: fileOf(call.scope).run(call) });
  } catch (error) {
    parentPort.postMessage({ failure: { message: error.message, code: error.code } });
  }
});

parentPort.postMessage({ result: "ready" });
