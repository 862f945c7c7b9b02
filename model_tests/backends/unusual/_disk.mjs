// File operations shared by the Node stores in this folder.

import { createHash, randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

import { applyCall, changesBetween } from "./_rules.mjs";

export const digest = (text) => createHash("sha256").update(text).digest("hex").slice(0, 32);

function withFile(file, flags, use) {
  const fd = fs.openSync(file, flags, 0o600);
  try {
    use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

const syncFolder = (folder) => withFile(folder, "r", fs.fsyncSync);

// Makes sure that the folder exists on disk, and returns its absolute path.
export function prepareFolder(dir) {
  const folder = path.resolve(dir);
  fs.mkdirSync(folder, { recursive: true });
  syncFolder(path.dirname(folder));
  return folder;
}

export function readIfPresent(file) {
  try {
    return fs.readFileSync(file).toString();
  } catch (error) {
    if (error.code === "ENOENT") return undefined;
    throw error;
  }
}

// Replaces a file atomically. The staged copy's path starts with `stagingPrefix`, which is on the same file system.
export function replaceFile(file, text, stagingPrefix) {
  const staged = stagingPrefix + randomUUID();
  const data = Buffer.from(text);
  withFile(staged, "wx", (fd) => {
    let written = 0;
    while (written < data.length) written += fs.writeSync(fd, data, written);
    fs.fsyncSync(fd);
  });
  fs.renameSync(staged, file);
  syncFolder(path.dirname(file));
}

export function removeStagedFiles(stagingPrefix) {
  const folder = path.dirname(stagingPrefix);
  try {
    for (const name of fs.readdirSync(folder)) {
      if (name.startsWith(path.basename(stagingPrefix))) fs.unlinkSync(path.join(folder, name));
    }
  } catch {
    // Nothing reads a staged file, so one that stays only takes up space.
  }
}

// A file of boxes that is replaced whole at each change. Calls go on after an error.
export class SnapshotFile {
  // This is null unless it is known to be what the disk holds.
  #boxes = null;

  constructor(file, stagingPrefix) {
    this.file = file;
    this.stagingPrefix = stagingPrefix;
  }

  run(call) {
    // What is read here may be visible and not on disk, so it is written again before any call answers from it.
    const isFlushed = this.#boxes !== null;
    const before = this.#boxes ?? new Map(JSON.parse(readIfPresent(this.file) ?? "[]"));
    const after = new Map(before);
    const result = applyCall(after, call);
    if (!isFlushed || changesBetween(before, after).length > 0) {
      this.#boxes = null;
      replaceFile(this.file, JSON.stringify([...after]), this.stagingPrefix);
      this.#boxes = after;
    }
    return result;
  }
}
