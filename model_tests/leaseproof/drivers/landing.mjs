// Drives Node's landing helpers and note store. The twin of landing.py.
//
// The driver plays the caller. A call in a trace may have a script, which says what the caller's `admit` answers, and
// what a rival writer does while it is being asked. The answer to a call says what those callbacks saw.

import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { asOptions, asPositional } from "./arguments.mjs";
import { Driver, present, TargetError } from "./base.mjs";
import { awaitBackend, blameBackend, keepIfUnmarked, markAsBackends } from "./boundary.mjs";
import { snapshot, synchronous, thrown } from "./values.mjs";

const LOOP_EXPORTS = ["admittingLandings", "requireLandingsAdmitted", "LandingsNeedAdmission"];
// A target that has any one of these implements the contract.
const MAIN_EXPORTS = ["admittingLandings", "cutPerLanding", "applyEachAlone", "createNoteStore"];
// The driver fails this round, so that a backend which asks for ever comes to an end.
const MOST_ROUNDS = 12;
const SLOW_LANDING = { id: "slow", scope: "s", slug: "slow" };

const numbersFrom = (first, length) => Array.from({ length }, (_, index) => first + index);
const lengthOf = (list) => (Array.isArray(list) ? list.length : null);

// Wraps an async callback so that each of its promises is added to `pending`, already handled. A backend that forgets
// to await the callback then fails a clause, and does not die of an unhandled rejection.
function tracked(pending, callback) {
  return (...args) => {
    const promise = callback(...args);
    pending.push(promise.catch(keepIfUnmarked));
    return promise;
  };
}

// A batch that adds a new note under the first free name among the landings. It is empty if none is free.
function patchesThatTakeAName(landings, notes) {
  const isTaken = ({ scope, slug }) => notes.some((note) => note.scope === scope && note.slug === slug);
  const free = blameBackend(() => landings.find((landing) => !isTaken(landing)));
  const ids = blameBackend(() => notes.map((note) => note.id));
  if (!free) return [];
  let number = 1;
  while (ids.includes(`rival${number}`)) number += 1;
  return [{ op: "add", id: `rival${number}`, scope: free.scope, slug: free.slug, text: "rival" }];
}

export default class LandingDriver extends Driver {
  #revs = new Map(); // by a note's id, the last two revs that it has been listed with
  #currentAdmit;
  // Every batch gets the same function, which catches a backend that remembers answers by their function.
  #sharedAdmit = (landings) => this.#currentAdmit(landings);

  expects() {
    return "admittingLandings with its two helpers, cutPerLanding, applyEachAlone, or createNoteStore({dir})";
  }

  capabilities() {
    const { exports } = this;
    if (exports.admittingLandings && !LOOP_EXPORTS.every((name) => exports[name])) {
      throw new TargetError("admittingLandings needs requireLandingsAdmitted and LandingsNeedAdmission beside it");
    }
    if (!MAIN_EXPORTS.some((name) => exports[name])) return null;
    const found = super.capabilities() ?? present(exports, this.table.optional);
    return { ...found, realTime: true };
  }

  perform(op, args, added) {
    const script = args[1] ?? {};
    switch (op) {
      case "cutPerLanding":
        return this.#cut(args[0], args[1], added);
      case "admittingLandings":
        return this.#loop(args[0], script, added);
      case "applyEachAlone":
        return this.#eachAlone(args[0], script, added);
      case "applyPatches":
        return this.#apply(args[0], script, added);
      case "commitPatches":
        return this.#commit(args[0], script);
      case "listNotes":
        return this.#listNotes(added);
      default:
        return super.perform(op, args, added);
    }
  }

  // Calls `inAdmitOf` with one landing, and an `admit` that takes this long to answer.
  call_wait(ms, { inAdmitOf }) {
    const script = { firstAskMs: ms };
    if (inAdmitOf === "admittingLandings") return this.#loop([[SLOW_LANDING]], script, {});
    return this.#apply([{ ...SLOW_LANDING, op: "add", text: "slow" }], script, {});
  }

  // The helpers.

  // The operations are the numbers from 0, and the pieces of evidence those from 100.
  #cut(shares, final, added) {
    const last = shares.at(-1) ?? { opsEnd: 0, evidenceEnd: 0 };
    const args = [numbersFrom(0, last.opsEnd), numbersFrom(100, last.evidenceEnd), shares, final];
    const before = snapshot(args);
    const cuts = blameBackend(() => synchronous(this.exports.cutPerLanding(...args, ...asPositional(added))));
    return { cuts, argumentsUnchanged: isDeepStrictEqual(snapshot(args), before) };
  }

  call_LandingsNeedAdmission(landings) {
    const error = blameBackend(() => new this.exports.LandingsNeedAdmission(landings));
    return { isError: error instanceof Error, landings: error.landings };
  }

  // Calls `admittingLandings`. Each run of the batch needs the landings of the next plan, or of the last.
  async #loop(plans, script, added) {
    const { admittingLandings, requireLandingsAdmitted, LandingsNeedAdmission } = this.exports;
    const events = [];
    const pending = [];
    const result = {};
    const failure = markAsBackends(new Error("the plan failed"));
    let rejection = new Error("rejected");
    if (script.rejection === "needs-admission") rejection = blameBackend(() => new LandingsNeedAdmission(plans[0]));
    if (script.rejection === "not-an-error") rejection = { denied: true };
    let runs = 0;
    let asks = 0;

    const run = tracked(pending, async (admitted) => {
      runs += 1;
      const number = runs;
      await nextTurn();
      if (number === script.planFails || number > MOST_ROUNDS) {
        events.push("plan fails");
        throw failure;
      }
      if (admitted === undefined) {
        events.push("plan runs unconditioned");
        return result;
      }
      const plan = snapshot(plans[Math.min(number, plans.length) - 1]);
      try {
        requireLandingsAdmitted(admitted, plan);
      } catch (error) {
        if (blameBackend(() => error instanceof LandingsNeedAdmission)) {
          events.push({ planNeeds: snapshot(error.landings) });
        }
        throw markAsBackends(error);
      }
      events.push("plan passes");
      return result;
    });

    this.#currentAdmit = tracked(pending, async (landings) => {
      asks += 1;
      const rejects = asks === script.rejects;
      events.push({ admit: snapshot(landings) });
      if (asks === 1 && script.firstAskMs) await sleep(script.firstAskMs);
      // A run takes one turn and this takes two, so a run that did not wait for the answer comes first in the events.
      await nextTurn();
      await nextTurn();
      events.push(rejects ? "admit rejects" : "admit resolves");
      if (rejects) throw markAsBackends(rejection);
    });

    const admit = script.admit === false ? undefined : this.#sharedAdmit;
    let ending;
    try {
      const returned = await admittingLandings(admit, run, ...asPositional(added));
      ending = returned === result ? "run's result" : "another result";
    } catch (error) {
      if (error === rejection) ending = "that rejection";
      else if (error === failure) ending = "that failure";
      else ending = "another error";
    }
    await Promise.all(pending);
    return { events, result: ending };
  }

  // Calls `applyEachAlone` with one patch for each report, on a fake store that gives those reports.
  async #eachAlone(given, script, added) {
    const patches = given.map(({ op = "add", id }, n) => {
      return { op, id: id ?? `n${n}`, scope: "s", slug: "a", text: String(n) };
    });
    const events = [];
    const pending = [];
    const failure = markAsBackends(new Error("as the script asked"));
    // Patches are numbered from 1, and 0 is one that the caller never gave.
    const numberOf = (patch) => patches.findIndex((own) => isDeepStrictEqual(own, patch)) + 1;

    let beforeCalls = 0;
    const before = () => {
      events.push("before");
      beforeCalls += 1;
      if (beforeCalls === script.beforeThrows) throw failure;
    };

    const applyPatches = tracked(pending, async (store, batch) => {
      const numbers = blameBackend(() => [...batch.map(numberOf)]);
      events.push({ applyPatches: numbers });
      await nextTurn();
      events.push("applyPatches ends");
      if (numbers.includes(script.applyThrows)) throw failure;
      const report = blameBackend(() => store.reports[numbers[0] - 1]);
      return snapshot(report ?? { applied: [], conflicts: [] });
    });
    const fakeStore = {
      reports: given.map(({ applied, conflicts }) => ({ applied, conflicts })),
      // It needs `this`, as a real store's method would.
      applyPatches(batch) {
        return applyPatches(this, batch);
      },
    };

    let result;
    try {
      result = await this.exports.applyEachAlone(fakeStore, snapshot(patches), before, ...asPositional(added));
    } catch (error) {
      result = error === failure ? "that failure" : thrown(error).message;
    }
    await Promise.all(pending);
    return { events, result };
  }

  // The note store.

  // Lists the notes, and remembers their revs for later patches.
  async #listNotes(added = {}) {
    let notes;
    try {
      notes = snapshot(await this.store.listNotes(...asPositional(added)));
    } catch (error) {
      throw markAsBackends(error);
    }
    if (!Array.isArray(notes)) return notes;
    for (const note of notes) {
      const revs = this.#revs.get(note?.id) ?? [];
      if (revs.length === 0 || revs.at(-1) !== note?.rev) this.#revs.set(note?.id, [...revs.slice(-1), note?.rev]);
    }
    return notes;
  }

  // In a trace, a baseRev is "current" or "stale": the last rev that was listed, or the one before. If the note has had
  // no such rev, the patch gets no baseRev.
  #withRealRev({ baseRev, ...patch }) {
    if (baseRev === undefined) return patch;
    const rev = this.#revs.get(patch.id)?.at(baseRev === "current" ? -1 : -2);
    return rev === undefined ? patch : { ...patch, baseRev: rev };
  }

  // Another writer applies a batch. The action is a patch, "takes-the-name", or "none" for an empty batch.
  async #rival(action, landings, notes) {
    let patches = [];
    if (action === "takes-the-name") patches = patchesThatTakeAName(landings, notes);
    else if (action !== "none") patches = [this.#withRealRev(action)];
    await awaitBackend(() => this.store.applyPatches(patches, {}));
  }

  // One `applyPatches` with no rival and no listing, for traces with faults.
  async #commit(given, script) {
    const patches = given.map((patch) => this.#withRealRev(patch));
    const baseRevs = patches.map((patch) => patch.baseRev ?? null);
    const options = script.admit === false ? {} : { admit: async () => {} };
    // `awaitBackend` would add promise steps, and so change how overlapping calls interleave.
    try {
      const report = await this.store.applyPatches(patches, options);
      return { applied: report.applied.length, baseRevs };
    } catch (error) {
      throw markAsBackends(error);
    }
  }

  // One `applyPatches`, with the notes listed during each ask and at the end.
  async #apply(given, script, added) {
    const patches = given.map((patch) => this.#withRealRev(patch));
    const asks = [];
    const pending = [];
    const rejection = markAsBackends(new Error("rejected"));
    const outcome = { asks, baseRevs: patches.map((patch) => patch.baseRev ?? null) };
    let hasEnded = false;

    this.#currentAdmit = tracked(pending, async (landings) => {
      const ask = { landings: snapshot(landings), unanswered: true };
      asks.push(ask);
      const number = asks.length;
      if (number === 1 && script.firstAskMs) await sleep(script.firstAskMs);
      await nextTurn();
      try {
        ask.notes = await this.#listNotes();
        await this.#rival(script.rivals?.[number - 1] ?? "none", ask.landings, ask.notes);
        ask.afterRival = await this.#listNotes();
      } catch (error) {
        keepIfUnmarked(error);
        ask.failed = thrown(error).message;
      }
      if (!hasEnded) delete ask.unanswered;
      if (number === script.rejects || number === MOST_ROUNDS) throw rejection;
    });

    const options = asOptions(added);
    if (script.admit !== false) options.admit = this.#sharedAdmit;
    try {
      const report = await this.store.applyPatches(patches, options);
      Object.assign(outcome, {
        result: "a report",
        applied: lengthOf(report?.applied),
        conflicts: lengthOf(report?.conflicts),
      });
    } catch (error) {
      outcome.result = error === rejection ? "that rejection" : thrown(error).message;
    }
    hasEnded = true;
    await Promise.all(pending);
    return { ...outcome, notes: await this.#listNotes() };
  }
}
