// Model-written from the declaration alone, without sight of the checker.
//
// A note store with a file for each note. A commit is first put into a journal, then carried out, and then the journal
// is removed. Every call begins, under the lock, by finishing the commit of a journal that it finds.
// FAULT=<name> turns on one bug of `faults`. With FAULT unset, the store is meant to be sound.
import { createHash, randomUUID } from "node:crypto";
import fs from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const durable = true;
export const powerSafe = true;
export const crossProcessSafe = true;
export const MAX_LANDING_ADMISSION_ROUNDS = 4;

export const faults = {
  unlocked_between_plan_and_commit: "The lock is let go after the last plan, so two adds can land on the same file.",
  list_outside_lock: "listNotes reads the files after it has let go of the lock, and can see half of a rename.",
  batch_in_one_journal: "An admitted batch is one journal record, so recovery lands several notes with nobody to ask.",
  recovery_drops_journal_first: "Recovery removes the journal before replaying it, so a second crash halves a rename.",
  unlink_error_ignored: "An error in removing a note's file is ignored, so a deleted or renamed note stays there.",
  notes_folder_not_flushed: "The journal goes before the notes' folder is flushed, so a power cut loses a landing.",
};

const FAULT = process.env.FAULT || undefined;
if (FAULT && !Object.hasOwn(faults, FAULT)) throw new Error(`unknown FAULT: ${FAULT}`);

function bug(name) {
  if (!Object.hasOwn(faults, name)) throw new Error(`undeclared fault: ${name}`);
  return FAULT === name;
}

// Files

async function withFile(file, flags, use) {
  const handle = await fs.open(file, flags);
  try {
    await use(handle);
  } finally {
    await handle.close();
  }
}

const syncFolder = (folder) => withFile(folder, "r", (handle) => handle.sync());

// The caller holds the lock, and flushes the folder afterwards.
async function replaceFile(file, value) {
  const temp = path.join(path.dirname(file), "next.tmp");
  const bytes = Buffer.from(JSON.stringify(value));
  await withFile(temp, "w", async (handle) => {
    for (let done = 0; done < bytes.length; ) {
      done += (await handle.write(bytes, done, bytes.length - done)).bytesWritten;
    }
    await handle.sync();
  });
  await fs.rename(temp, file);
}

function ignoreMissing(error) {
  if (error.code !== "ENOENT") throw error;
}

// The lock. A contender puts down a ticket and then looks: it holds the lock if no other live ticket is there.
// No ticket's name is used twice, so removing a dead process's ticket can never remove a live one.

const abandoned = new Set();
let ownStart;

async function processInfo(pid) {
  const stat = await fs.readFile(`/proc/${pid}/stat`, "utf8").catch(() => "");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (fields.length < 21) return undefined;
  return { exited: fields[0] === "Z" && Number(fields[17]) <= 1, start: fields[19] };
}

async function isStale(ticket) {
  if (abandoned.has(ticket)) return true;
  const [, pid, start] = path.basename(ticket).split(".");
  try {
    process.kill(Number(pid), 0);
  } catch (error) {
    if (error.code === "ESRCH") return true;
  }
  const info = await processInfo(pid);
  return info !== undefined && (info.exited || (start !== "unknown" && start !== info.start));
}

async function hasRival(dir, own) {
  for (const name of await fs.readdir(dir)) {
    const ticket = path.join(dir, name);
    if (!name.startsWith("lock.") || ticket === own) continue;
    if (!(await isStale(ticket))) return true;
    await fs.unlink(ticket).catch(ignoreMissing);
  }
  return false;
}

// Never fails: a ticket that cannot be removed now is tried again until it is gone.
async function withdraw(ticket) {
  try {
    await fs.unlink(ticket).catch(ignoreMissing);
    abandoned.delete(ticket);
  } catch {
    abandoned.add(ticket);
    setTimeout(withdraw, 20, ticket).unref();
  }
}

async function withLock(dir, work) {
  ownStart ??= (await processInfo(process.pid))?.start;
  for (let attempt = 1; ; attempt++) {
    if (attempt === 1 || !(await hasRival(dir))) {
      const ticket = path.join(dir, `lock.${process.pid}.${ownStart ?? "unknown"}.${randomUUID()}`);
      try {
        await fs.writeFile(ticket, "", { flag: "wx" });
        if (!(await hasRival(dir, ticket))) return await work();
      } finally {
        await withdraw(ticket);
      }
    }
    await sleep(1 + Math.random() * Math.min(2 * attempt, 20));
  }
}

// Planning

const digest = (...parts) => createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);
const fileOf = ({ scope, slug }) => `${digest(scope, slug)}.json`;
const landingOf = ({ id, scope, slug }) => ({ id, scope, slug });
const landingKey = ({ id, scope, slug }) => JSON.stringify([id, scope, slug]);

function freeSlug(notes, { id, scope, slug }) {
  const rivals = [...notes.values()].filter((note) => note.id !== id && note.scope === scope);
  const taken = new Set(rivals.map((note) => note.slug));
  let spelling = slug;
  for (let suffix = 2; taken.has(spelling); suffix++) spelling = `${slug}-${suffix}`;
  return spelling;
}

function conflictOf(patch, current) {
  if (patch.op === "add") return current ? "exists" : undefined;
  if (!current) return "missing";
  return patch.baseRev !== undefined && patch.baseRev !== current.rev ? "stale" : undefined;
}

// Gives the report, the landings, and a cut for each patch that lands: a list of {file, note}, or {file} to remove it.
function planBatch(stored, patches) {
  const notes = new Map(stored.map((note) => [note.id, note]));
  const report = { applied: [], conflicts: [] };
  const landings = new Map();
  const cuts = [];
  for (const patch of patches) {
    const { op, id } = patch;
    const current = notes.get(id);
    const reason = conflictOf(patch, current);
    if (reason) {
      report.conflicts.push({ op, id, reason });
      continue;
    }
    const cut = [];
    let note;
    notes.delete(id);
    if (op !== "delete") {
      const text = patch.text ?? current?.text ?? "";
      const slug = freeSlug(notes, patch);
      note = { id, scope: patch.scope, slug, text, rev: digest(current?.rev, id, patch.scope, slug, text) };
      notes.set(id, note);
      cut.push({ file: fileOf(note), note });
      landings.set(landingKey(note), landingOf(note));
    }
    if (current && (!note || fileOf(note) !== fileOf(current))) {
      cut.push({ file: fileOf(current) });
      landings.set(landingKey(current), landingOf(current));
    }
    cuts.push(cut);
    report.applied.push({ op, ...landingOf(note ?? current) });
  }
  return { report, landings, cuts };
}

class JournalNoteStore {
  #dir;
  #notes;
  #journal;
  #prepared = false;
  #queue = Promise.resolve();

  constructor(dir) {
    this.#dir = path.resolve(dir);
    this.#notes = path.join(this.#dir, "notes");
    this.#journal = path.join(this.#dir, "journal.json");
  }

  async applyPatches(patches, { admit } = {}) {
    const batch = patches.map((patch) => ({ ...patch }));
    const admitted = admit ? new Set() : undefined;
    for (let round = 1; ; round++) {
      const { report, unasked } = await this.#attempt(batch, admitted);
      if (report) return report;
      if (round === MAX_LANDING_ADMISSION_ROUNDS) throw new Error("the landings keep moving");
      const keys = unasked.map(landingKey);
      await admit(unasked);
      for (const key of keys) admitted.add(key);
    }
  }

  async listNotes() {
    if (!bug("list_outside_lock")) return this.#exclusively(() => this.#readNotes());
    await this.#exclusively(() => {});
    return this.#readNotes();
  }

  async #attempt(batch, admitted) {
    const plan = async () => {
      const { report, landings, cuts } = planBatch(await this.#readNotes(), batch);
      const unasked = admitted ? [...landings.values()].filter((landing) => !admitted.has(landingKey(landing))) : [];
      if (unasked.length > 0) return { unasked, cuts: [] };
      const whole = !admitted || bug("batch_in_one_journal");
      return { report, cuts: whole && cuts.length > 0 ? [cuts.flat()] : cuts };
    };
    const commit = async (planned) => {
      for (const cut of planned.cuts) await this.#commit(cut);
      return planned;
    };
    if (!bug("unlocked_between_plan_and_commit")) return this.#exclusively(async () => commit(await plan()));
    const planned = await this.#exclusively(plan);
    return this.#exclusively(() => commit(planned));
  }

  #exclusively(work) {
    const call = this.#queue.then(async () => {
      if (!this.#prepared) {
        await fs.mkdir(this.#notes, { recursive: true });
        await syncFolder(this.#dir);
        await syncFolder(path.dirname(this.#dir));
        this.#prepared = true;
      }
      return withLock(this.#dir, async () => {
        await this.#recover();
        return work();
      });
    });
    this.#queue = call.catch(() => {});
    return call;
  }

  async #readNotes() {
    const notes = [];
    for (const name of (await fs.readdir(this.#notes)).sort()) {
      if (!name.endsWith(".json")) continue;
      const text = await fs.readFile(path.join(this.#notes, name), "utf8").catch(ignoreMissing);
      if (text !== undefined) notes.push(JSON.parse(text));
    }
    return notes;
  }

  async #commit(cut) {
    await replaceFile(this.#journal, cut);
    await this.#carryOut(cut);
    await this.#removeJournal();
  }

  async #recover() {
    const text = await fs.readFile(this.#journal, "utf8").catch(ignoreMissing);
    if (text === undefined) return;
    if (bug("recovery_drops_journal_first")) await this.#removeJournal();
    await this.#carryOut(JSON.parse(text));
    await this.#removeJournal();
  }

  // May be repeated. No note is touched until the journal's name is durable.
  async #carryOut(cut) {
    await syncFolder(this.#dir);
    for (const { file, note } of cut) {
      const target = path.join(this.#notes, file);
      if (note) await replaceFile(target, note);
      else await fs.unlink(target).catch(bug("unlink_error_ignored") ? () => {} : ignoreMissing);
    }
    if (!bug("notes_folder_not_flushed")) await syncFolder(this.#notes);
  }

  async #removeJournal() {
    await fs.unlink(this.#journal).catch(ignoreMissing);
    await syncFolder(this.#dir);
  }
}

export const createNoteStore = ({ dir }) => new JournalNoteStore(dir);
