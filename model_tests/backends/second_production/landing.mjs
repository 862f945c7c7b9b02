// A note store with a file for each note. A patch is written to a journal first, and has happened once the journal
// is in place: whoever takes the lock next completes it.

import { randomUUID } from "node:crypto";
import fs from "node:fs/promises";
import { join } from "node:path";

import { admittingLandings, requireLandingsAdmitted } from "../../../docs/examples/landing.mjs";
import { fileNameFor, readJson, removeFile, unlessMissing, withLock } from "./files.mjs";
import { chosenFault } from "./switch.mjs";

export const durable = true;
export const crossProcessSafe = true;

export const faults = {
  "journal-written-in-place":
    "The journal is written under its final name, so a kill or a full disk leaves it empty or cut short, and every " +
    "later call throws as it parses it.",
  "recovery-only-at-first-call":
    "An instance looks for a journal only at its first call, so when another process is killed in the middle of a " +
    "rename, this one lists the note under both slugs.",
  "recovery-removes-journal-first":
    "Recovery removes the journal before it replays it, so a second kill or an error during the recovery of a " +
    "rename leaves the note under both slugs for good.",
  "failed-commit-discards-journal":
    "A commit that meets an I/O error removes its journal without undoing its work, so a rename whose old file " +
    "could not be removed leaves the note under both slugs.",
  "batch-goes-on-after-error":
    "A batch keeps its first I/O error for the end and goes on, so a later patch lands although an earlier one " +
    "did not.",
  "unreadable-note-skipped":
    "A note that cannot be read is left out, so after one I/O error a listing lacks it, or an add takes its slug " +
    "and overwrites it.",
  "listing-outside-lock":
    "listNotes reads the files after it has left the lock, so during another call's rename it gives the note " +
    "twice or not at all.",
  "plan-kept-across-admit":
    "A batch plans again after admit only if this process has written since, so it overwrites a note that another " +
    "process put under the same slug in the meantime.",
};
const FAULT = chosenFault(faults);

let commitsByThisProcess = 0;

const fileOf = ({ scope, slug }) => fileNameFor(scope, slug);

function freeSlug(notes, { id, scope, slug }) {
  const others = [...notes.values()].filter((note) => note.scope === scope && note.id !== id);
  const taken = new Set(others.map((note) => note.slug));
  let candidate = slug;
  for (let suffix = 2; taken.has(candidate); suffix += 1) candidate = `${slug}-${suffix}`;
  return candidate;
}

function findConflict({ op, baseRev }, current) {
  if (op === "add") return current ? "exists" : undefined;
  if (!current) return "missing";
  return baseRev === undefined || baseRev === current.rev ? undefined : "stale";
}

// Each commit is one patch's work: a note to write, a file to remove, or both for a rename.
function planBatch(stored, patches) {
  const notes = new Map(stored.map((note) => [note.id, note]));
  const plan = { commits: [], landings: [], report: { applied: [], conflicts: [] } };
  for (const patch of patches) {
    const { op, id, scope } = patch;
    if (!["add", "update", "delete"].includes(op)) throw new TypeError(`unknown patch op: ${op}`);
    const current = notes.get(id);
    const reason = findConflict(patch, current);
    if (reason) {
      plan.report.conflicts.push({ op, id, reason });
      continue;
    }
    let note;
    if (op === "delete") {
      notes.delete(id);
    } else {
      note = { id, scope, slug: freeSlug(notes, patch), text: patch.text ?? current?.text ?? "", rev: randomUUID() };
      notes.set(id, note);
    }
    const leavesItsFile = current && (!note || fileOf(note) !== fileOf(current));
    plan.commits.push({ write: note, remove: leavesItsFile ? fileOf(current) : undefined });
    for (const file of [note, current]) if (file) plan.landings.push({ id, scope: file.scope, slug: file.slug });
    const target = note ?? current;
    plan.report.applied.push({ op, id, scope: target.scope, slug: target.slug });
  }
  return plan;
}

class FileNoteStore {
  #dir;
  #notes;
  #journal;
  #hasRecovered = false;

  constructor(dir) {
    this.#dir = dir;
    this.#notes = join(dir, "notes");
    this.#journal = join(dir, "journal.json");
  }

  async applyPatches(patches, { admit } = {}) {
    // The caller could edit its patches while `admit` is pending.
    const batch = patches.map((patch) => ({ ...patch }));
    let plan;
    let plannedAfter;
    return admittingLandings(admit, (admitted) =>
      this.#locked(async () => {
        if (FAULT !== "plan-kept-across-admit" || plannedAfter !== commitsByThisProcess) {
          plan = planBatch(await this.#readNotes(), batch);
          plannedAfter = commitsByThisProcess;
        }
        if (admitted !== undefined) requireLandingsAdmitted(admitted, plan.landings);
        let firstError;
        for (const commit of plan.commits) {
          try {
            await this.#commit(commit);
          } catch (error) {
            if (FAULT !== "batch-goes-on-after-error") throw error;
            firstError ??= error;
          }
        }
        if (firstError) throw firstError;
        return plan.report;
      }),
    );
  }

  async listNotes() {
    if (FAULT !== "listing-outside-lock") return this.#locked(() => this.#readNotes());
    await this.#locked(() => {});
    return this.#readNotes();
  }

  async #locked(action) {
    await fs.mkdir(this.#notes, { recursive: true });
    return withLock(this.#dir, async () => {
      await this.#recover();
      return action();
    });
  }

  async #readNotes() {
    const notes = [];
    for (const name of await fs.readdir(this.#notes)) {
      try {
        notes.push(await readJson(join(this.#notes, name)));
      } catch (error) {
        const wasJustRemoved = FAULT === "listing-outside-lock" && error.code === "ENOENT";
        if (!wasJustRemoved && FAULT !== "unreadable-note-skipped") throw error;
      }
    }
    return notes;
  }

  async #replaceFile(path, value) {
    const draft = join(this.#dir, "draft.tmp");
    await fs.writeFile(draft, JSON.stringify(value));
    await fs.rename(draft, path);
  }

  async #commit(commit) {
    commitsByThisProcess += 1;
    if (FAULT === "journal-written-in-place") await fs.writeFile(this.#journal, JSON.stringify(commit));
    else await this.#replaceFile(this.#journal, commit);
    try {
      await this.#complete(commit);
    } catch (error) {
      if (FAULT === "failed-commit-discards-journal") await removeFile(this.#journal);
      throw error;
    }
  }

  // Doing this twice is harmless, because nothing else is written until the journal is gone.
  async #complete({ write, remove }) {
    if (write) await this.#replaceFile(join(this.#notes, fileOf(write)), write);
    if (remove) await removeFile(join(this.#notes, remove));
    await removeFile(this.#journal);
  }

  async #recover() {
    if (FAULT === "recovery-only-at-first-call" && this.#hasRecovered) return;
    const commit = await unlessMissing(readJson(this.#journal));
    if (commit) {
      if (FAULT === "recovery-removes-journal-first") await removeFile(this.#journal);
      await this.#complete(commit);
    }
    this.#hasRecovered = true;
  }
}

export const createNoteStore = ({ dir }) => new FileNoteStore(dir);
