// The file helpers and the lock that both Node stores use. The processes must share one Linux host.

import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import fs from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

// JSON keeps lone surrogates apart, which UTF-8 would merge.
export const fileNameFor = (...names) => createHash("sha256").update(JSON.stringify(names)).digest("hex").slice(0, 32);

export async function unlessMissing(promise, fallback) {
  try {
    return await promise;
  } catch (error) {
    if (error.code === "ENOENT") return fallback;
    throw error;
  }
}

export const readJson = async (path) => JSON.parse(await fs.readFile(path, "utf8"));
export const removeFile = (path) => unlessMissing(fs.unlink(path));

export async function withFile(path, flags, use) {
  const file = await fs.open(path, flags);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

// A process id can be used again, so an owner is known by its start time too. This gives undefined for a process
// that has ended. A zombie has not ended while one of its other threads may still be finishing a write.
function startTime(stat) {
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [state, threads, started] = [fields[0], Number(fields[17]), fields[19]];
  return ["Z", "X"].includes(state) && threads <= 1 ? undefined : started;
}

const THIS_PROCESS = `${process.pid}-${startTime(readFileSync("/proc/self/stat", "utf8"))}`;
const activeOwners = new Set();

async function isAbandoned(owner) {
  if (owner.startsWith(`${THIS_PROCESS}-`)) return !activeOwners.has(owner);
  const [pid, started] = owner.split("-");
  try {
    return startTime(await fs.readFile(`/proc/${pid}/stat`, "utf8")) !== started;
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes(error.code)) return true;
    throw error;
  }
}

async function acquire(lock, claim, owner, fault) {
  await fs.mkdir(claim);
  await fs.writeFile(join(claim, owner), "");
  for (;;) {
    try {
      return await fs.rename(claim, lock);
    } catch (error) {
      if (!["ENOTEMPTY", "EEXIST"].includes(error.code)) throw error;
    }
    for (const holder of await unlessMissing(fs.readdir(lock), [])) {
      if (!(await isAbandoned(holder))) continue;
      if (fault === "dead-lock-removed-whole") {
        await fs.rm(lock, { recursive: true, force: true });
      } else {
        // Owners' names are unique, so a slow waiter cannot remove a successor's.
        await removeFile(join(lock, holder));
      }
    }
    await sleep(1 + Math.random() * 4);
  }
}

// Other processes wait for as long as this one lives, so a failed unlock is tried again until it works.
async function release(ownerFile, fault) {
  try {
    await removeFile(ownerFile);
  } catch {
    if (fault !== "failed-unlock-forgotten") setTimeout(release, 10, ownerFile, fault).unref();
  }
}

// The lock is a folder that holds its owner's name. A rename onto it succeeds only while it is empty or absent.
export async function withLock(folder, action, fault) {
  const lock = join(folder, "lock");
  const owner = `${THIS_PROCESS}-${randomUUID()}`;
  const claim = `${lock}.${owner}`;
  activeOwners.add(owner);
  try {
    await acquire(lock, claim, owner, fault);
    return await action();
  } catch (error) {
    // A claim that stays behind blocks nobody.
    await fs.rm(claim, { recursive: true, force: true }).catch(() => {});
    throw error;
  } finally {
    activeOwners.delete(owner);
    await release(join(lock, owner), fault);
  }
}
