import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { Driver } from "./base.mjs";
import { blameBackend, watched } from "./boundary.mjs";
import { synchronous } from "./values.mjs";

// Whatever else is in the folder goes, so that no journal or backup can stand in.
function damage(folder, kind) {
  const path = join(folder, "origin-clearances.json");
  const data = existsSync(path) ? readFileSync(path) : Buffer.from("{}");
  let wasJson = true;
  try {
    JSON.parse(data);
  } catch {
    wasJson = false;
  }
  rmSync(folder, { recursive: true });
  mkdirSync(folder);
  const truncated = data.subarray(0, data.length >> 1);
  writeFileSync(path, { garbage: "not json\n".repeat(3), truncated, empty: "", "nul-filled": Buffer.alloc(99) }[kind]);
  return { wasJson };
}

// Each container from the top down, with the key that leads on.
function wayToARow(parent) {
  for (const [key, part] of Object.entries(parent)) {
    if (part === null || typeof part !== "object") continue;
    if ("entryId" in part) return [[parent, key]];
    const rest = wayToARow(part);
    if (rest.length) return [[parent, key], ...rest];
  }
  return [];
}

// False if the file has no such part.
function spoil(path, kind) {
  let whole;
  try {
    whole = [JSON.parse(readFileSync(path))];
  } catch {
    return false;
  }
  if (kind === "rows-a-number" || kind === "row-a-number") {
    const places = wayToARow(whole);
    if (!places.length) return false;
    const [parent, key] = kind === "row-a-number" ? places.at(-1) : (places.at(-2) ?? places[0]);
    parent[key] = 7;
  }
  const texts = { "not-json": "not json", null: "null", "other-container": Array.isArray(whole[0]) ? "{}" : "[]" };
  writeFileSync(path, `${texts[kind] ?? JSON.stringify(whole[0])}\n`);
  return true;
}

export default class ClearanceDriver extends Driver {
  #folders = {};
  #copies = 0;

  capabilities() {
    const found = super.capabilities();
    const [reads, marks] = ["readOriginClearances", "markOriginClearanceTombstoned"].map((op) => this.reachedAs("function").includes(op));
    return found && { ...found, readSpoiled: reads, markAndRead: reads && marks, promises: true };
  }

  call(op, args) {
    const result = this.#perform(op, args);
    return blameBackend(() => synchronous(result));
  }

  #copy(folder) {
    const copy = join(this.dir, `copy${++this.#copies}`);
    cpSync(folder, copy, { recursive: true });
    return copy;
  }

  #perform(op, [name, given]) {
    const { [op]: exported, readOriginClearances: read, markOriginClearanceTombstoned: mark } = this.exports;
    if (name === undefined) return exported;
    const folder = (this.#folders[name] ??= join(this.dir, name));
    // An injected fault may strike here, and then counts as striking the call.
    if (!existsSync(folder)) blameBackend(() => mkdirSync(folder, { recursive: true }));
    switch (op) {
      case "copyFolder":
        this.#folders[name] = this.#copy(folder);
        return null;
      case "readSpoiled": {
        const copy = this.#copy(folder);
        return spoil(join(copy, "origin-clearances.json"), given) && blameBackend(() => read(copy));
      }
      case "markAndRead": {
        // A writer asks the time under its lock, if anywhere.
        const now = watched(() => {
          blameBackend(() => read(folder));
          return given.now;
        });
        return blameBackend(() => mark(folder, { ...given, now }));
      }
      case "damageFile":
        return damage(folder, given);
      case "markOriginClearanceTombstoned":
      case "settleOriginClearance":
        return blameBackend(() => exported(folder, { ...given, now: () => given.now }));
    }
    return blameBackend(() => (given === undefined ? exported(folder) : exported(folder, given)));
  }
}
