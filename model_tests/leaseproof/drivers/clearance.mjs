// Drives a Node clearance ledger, which is a set of functions on a control folder. The twin of clearance.py.
//
// A trace names a folder "a" or "b". It may also copy a folder, or damage the ledger's file in it.

import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { asOptions } from "./arguments.mjs";
import { Driver } from "./base.mjs";
import { blameBackend, watched } from "./boundary.mjs";
import { synchronous } from "./values.mjs";

const LEDGER_FILE = "origin-clearances.json";
const READ = "readOriginClearances";
const MARK = "markOriginClearanceTombstoned";
const SETTLE = "settleOriginClearance";

export default class ClearanceDriver extends Driver {
  #folders = {};
  #copies = 0;

  capabilities() {
    const found = super.capabilities();
    if (found === null) return null;
    const functions = this.reachedAs("function");
    const canRead = functions.includes(READ);
    return { ...found, readSpoiled: canRead, markAndRead: canRead && functions.includes(MARK), promises: true };
  }

  // Every function of a ledger is declared synchronous.
  call(op, args) {
    const result = super.call(op, args);
    return blameBackend(() => synchronous(result));
  }

  perform(op, args, added) {
    if (args.length === 0) return this.exports[op]; // only a constant takes no folder
    const [name, ...rest] = args;
    const folder = this.#folder(name);
    switch (op) {
      case "copyFolder":
        this.#folders[name] = this.#copy(folder);
        return null;
      case "readSpoiled": {
        const copy = this.#copy(folder);
        if (!spoil(join(copy, LEDGER_FILE), rest[0])) return false;
        return blameBackend(() => this.exports[READ](copy));
      }
      case "damageFile":
        return damage(folder, rest[0]);
      case MARK:
      case SETTLE:
      case "markAndRead":
        return this.#writeWithClock(op, folder, { ...rest[0], ...asOptions(added) });
      default:
        return super.perform(op, [folder, ...rest], added);
    }
  }

  #folder(name) {
    this.#folders[name] ??= join(this.dir, name);
    const folder = this.#folders[name];
    // An injected fault may strike here, and then counts as striking the call.
    if (!existsSync(folder)) blameBackend(() => mkdirSync(folder, { recursive: true }));
    return folder;
  }

  #copy(folder) {
    this.#copies += 1;
    const copy = join(this.dir, `copy${this.#copies}`);
    cpSync(folder, copy, { recursive: true });
    return copy;
  }

  // A trace gives `now` as a number, and the ledger takes a function.
  #writeWithClock(op, folder, options) {
    const now = watched(() => {
      // A writer usually holds its lock when it calls `now`, so a read that waits for the lock hangs here.
      if (op === "markAndRead") blameBackend(() => this.exports[READ](folder));
      return options.now;
    });
    const write = this.exports[op === SETTLE ? SETTLE : MARK];
    return blameBackend(() => write(folder, { ...options, now }));
  }
}

// Gives the ledger's file the wrong shape. Returns false if the file lacks the part that was to be changed.
function spoil(path, kind) {
  let root; // the document is in an array, so that the whole of it can be replaced like any part
  try {
    root = [JSON.parse(readFileSync(path))];
  } catch {
    return false;
  }
  let text;
  if (kind === "not-json") {
    text = "not json";
  } else if (kind === "null") {
    text = "null";
  } else if (kind === "other-container") {
    text = Array.isArray(root[0]) ? "{}" : "[]";
  } else {
    const places = pathToFirstRow(root);
    if (places.length === 0) return false;
    if (kind === "rows-a-number" && places.length > 1) places.pop(); // replace the container that holds the row
    const [parent, key] = places.at(-1);
    parent[key] = 7;
    text = JSON.stringify(root[0]);
  }
  writeFileSync(path, `${text}\n`);
  return true;
}

// Each container from the top down, with the key that leads to the next. Empty if there is no row.
function pathToFirstRow(parent) {
  for (const [key, child] of Object.entries(parent)) {
    if (child === null || typeof child !== "object") continue;
    if ("entryId" in child) return [[parent, key]];
    const rest = pathToFirstRow(child);
    if (rest.length > 0) return [[parent, key], ...rest];
  }
  return [];
}

// Corrupts the ledger's file. All other files are removed, so that no journal or backup can replace it.
function damage(folder, kind) {
  const path = join(folder, LEDGER_FILE);
  const data = existsSync(path) ? readFileSync(path) : Buffer.from("{}");
  let wasJson = true;
  try {
    JSON.parse(data);
  } catch {
    wasJson = false;
  }
  rmSync(folder, { recursive: true });
  mkdirSync(folder);
  const damaged = {
    garbage: "not json\n".repeat(3),
    truncated: data.subarray(0, Math.floor(data.length / 2)),
    empty: "",
    "nul-filled": Buffer.alloc(99),
  };
  writeFileSync(path, damaged[kind]);
  return { wasJson };
}
