// The child's side of the protocol in docs/protocol.md, for a Node module: host.mjs TARGET READ_FD WRITE_FD

import { spawnSync } from "node:child_process";
import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";
import { inspect } from "node:util";

import { describe } from "./describe.mjs";
import { Driver, TargetError } from "./base.mjs";
import { aroseInOurCode, awaitBackend, blameBackend, isMarked, markAsBackends, unmarkedErrors } from "./boundary.mjs";
import { lingering } from "./lingering.mjs";
import { together } from "./together.mjs";
import { decode, encode, scribble, thrown } from "./values.mjs";

const [target, readFd, writeFd] = process.argv.splice(2);
const input = new Socket({ fd: Number(readFd), readable: true, writable: false });
const requests = createInterface({ input })[Symbol.asyncIterator]();

const driversFolder = fileURLToPath(new URL(".", import.meta.url));

// The driver that the contract names, or else the generic one.
async function driverClass(table) {
  if (table.drivers === null) return Driver;
  const module = await import(pathToFileURL(resolve(driversFolder, table.drivers.node)));
  return module.default;
}

// The first line has each contract's table of operations.
const drivers = {};
for (const [contract, table] of Object.entries(JSON.parse((await requests.next()).value ?? "{}"))) {
  const ContractDriver = await driverClass(table);
  drivers[contract] = (exports, dir) => new ContractDriver(exports, table, dir);
}

// Written at once, so that the call which hangs or kills the process is the first without an answer.
function reply(message) {
  const line = Buffer.from(JSON.stringify(message) + "\n");
  for (let sent = 0; sent < line.length; ) sent += writeSync(Number(writeFd), line, sent);
}

// A bug of ours must not read as a call that threw, or as a process that the backend ended.
function endIfOurs(error) {
  const candidates = [...unmarkedErrors.splice(0), ...(isMarked(error) ? [] : [error])];
  const own = candidates.find((each) => !(each instanceof TargetError) && aroseInOurCode(each));
  if (!own) return;
  reply({ hostFailed: own.stack });
  process.exit(1);
}
process.on("uncaughtExceptionMonitor", endIfOurs);

function theirStack(error) {
  const ours = new URL(".", import.meta.url).pathname;
  const lines = String(error?.stack ?? (typeof error === "string" ? error : inspect(error))).split("\n");
  return lines.filter((line) => !(/^\s+at /.test(line) && (line.includes("node:") || line.includes(ours))));
}

function explain(doing, error) {
  endIfOurs(error);
  return error instanceof TargetError ? error.message : `${doing} failed:\n${theirStack(error).slice(0, 12).join("\n")}`;
}

async function load() {
  let module;
  try {
    module = await import(pathToFileURL(target));
  } catch (error) {
    markAsBackends(error);
    if (/\.[cm]?ts$/.test(target)) {
      const advice = process.env.TSX_DISABLE_CACHE ? "" : "\nNode alone reads only some TypeScript. For the rest: npm install --save-dev tsx";
      throw new TargetError(explain("importing it", error) + advice);
    }
    // An import's SyntaxError does not say where it is. Node's own check does.
    const place = error instanceof SyntaxError && spawnSync(process.execPath, ["--check", target], { encoding: "utf8" });
    throw place?.status ? place.stderr.trim() : error;
  }
  return { ...module.default?.default, ...module.default, ...module }; // CommonJS puts its exports under `default`
}

function contractsOf(exports) {
  const { unsupported } = exports;
  if (unsupported !== undefined && !(Array.isArray(unsupported) && unsupported.every((name) => typeof name === "string"))) {
    throw new TargetError('unsupported must be an array of names, such as ["reap"]');
  }
  const found = Object.entries(drivers).map(([contract, driver]) => [contract, driver(exports).capabilities()]);
  const offered = found.filter(([, capabilities]) => capabilities);
  const contracts = Object.fromEntries(offered.map(([contract, capabilities]) => [contract, { ...capabilities, unsupported }]));
  if (!Object.keys(contracts).length) {
    const wanted = Object.entries(drivers).map(([contract, driver]) => `\n  ${contract}: ${driver(exports).expects()}`);
    throw new TargetError(`it exports nothing that leaseproof knows. Export, by name:${wanted.join("")}`);
  }
  return contracts;
}

function argument(data, results) {
  if (data?.$ !== "result") return decode(data);
  const found = data.key === null ? results[data.of - 1] : results[data.of - 1]?.[data.key];
  return Math.min((Number.isInteger(found) ? found : 0) + data.plus, Number.MAX_SAFE_INTEGER);
}

async function perform(driver, call, results) {
  const args = call.args.map((data) => argument(data, results));
  let returned, result, outcome;
  try {
    result = await (returned = driver.call(call.op, args));
    outcome = { ok: blameBackend(() => encode(result)) };
  } catch (error) {
    const isTheirPromise = returned !== undefined && isMarked(returned);
    if (!isTheirPromise) endIfOurs(error);
    outcome = { threw: blameBackend(() => thrown(error)) };
    if (process.env.LEASEPROOF_STACKS) console.error(theirStack(error).join("\n"));
  }
  endIfOurs(); // a callback may have failed
  if (call.scribble) blameBackend(() => scribble([args, result]));
  results.push(outcome.ok);
  return outcome;
}

function closingTrouble(error) {
  endIfOurs(error);
  return blameBackend(() => thrown(error).message);
}

async function serve(exports) {
  let driver, results;
  for await (const line of requests) {
    const request = JSON.parse(line);
    if (request.calls) {
      for (const call of request.calls) reply(await perform(driver, call, results));
    } else if (request.together) {
      await together(request.together, (call) => perform(driver, call, results), reply);
    } else if (request.restartServer) {
      const restarted = awaitBackend(() => exports.restartServer());
      reply(await restarted.then(() => ({ ok: null }), (error) => ({ error: explain("it", error) })));
    } else if (request.lingering) {
      reply({ ok: await lingering(input) });
    } else if (request.describe) {
      reply({ ok: await describe(exports, driver?.store) });
    } else if (request.open) {
      [driver, results] = [drivers[request.open](exports, request.dir), []];
      reply(await driver.open().then((ok) => ({ ok }), (error) => ({ error: explain("creating an instance", error) })));
    } else {
      const closing = driver ?? drivers[request.close](exports, request.dir);
      driver = undefined;
      const closed = closing.close().finally(() => request.keep || closing.destroy());
      reply(await closed.then(() => ({ ok: null }), (error) => ({ error: closingTrouble(error) })));
    }
  }
}

let exports = {};
let contracts;
try {
  exports = await load();
  contracts = contractsOf(exports);
} catch (error) {
  reply({ error: explain("importing it", error), describes: true, description: await describe(exports) });
}
if (contracts) {
  reply({ leaseproof: 1, describes: true, contracts });
  await serve(exports).catch((error) => {
    endIfOurs(error); // at once, as the backend may have a handler for uncaught errors
    throw error;
  });
}
process.exit(0);
