// A sound store that writes and flushes each new state in the system's temporary folder, and then renames it in.
//
// The open instances on one folder share a process-wide cache, keyed by the folder's path. No call awaits, so calls
// cannot interleave.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";

import { digest, prepareFolder, removeStagedFiles, SnapshotFile } from "./_disk.mjs";
import { Mailbox } from "./_rules.mjs";

export const durable = true;
export const powerSafe = true;

const openFolders = new Map();

const stagedName = (folder) => `mailbox-${digest(folder)}-`;

function stagingPrefixFor(folder) {
  // A rename cannot cross file systems.
  const isSameDevice = fs.statSync(os.tmpdir()).dev === fs.statSync(folder).dev;
  return path.join(isSameDevice ? os.tmpdir() : folder, stagedName(folder));
}

class StagedInTmp extends Mailbox {
  #folder;
  #shared;

  constructor(folder) {
    super();
    if (!openFolders.has(folder)) {
      const stagingPrefix = stagingPrefixFor(folder);
      removeStagedFiles(stagingPrefix);
      const snapshot = new SnapshotFile(path.join(folder, "boxes.json"), stagingPrefix);
      openFolders.set(folder, { snapshot, users: new Set() });
    }
    this.#folder = folder;
    this.#shared = openFolders.get(folder);
    this.#shared.users.add(this);
  }

  run(call) {
    if (!this.#shared.users.has(this)) throw new Error("The store is closed.");
    return this.#shared.snapshot.run(call);
  }

  async close() {
    const wasOpen = this.#shared.users.delete(this);
    // Another process may use the folder next, so the cache ends with its last user.
    if (wasOpen && this.#shared.users.size === 0) openFolders.delete(this.#folder);
  }
}

export const createMailboxStore = ({ dir }) => new StagedInTmp(prepareFolder(dir));

export function destroyMailboxStore({ dir }) {
  removeStagedFiles(path.join(os.tmpdir(), stagedName(path.resolve(dir))));
}
