import { setImmediate as pause, setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { Driver, present, Unusable } from "./base.mjs";
import { awaitBackend, blameBackend, keepIfUnmarked, notOurs } from "./boundary.mjs";
import { decode, encode, synchronous, thrown } from "./values.mjs";

const LOOP = ["admittingLandings", "requireLandingsAdmitted", "LandingsNeedAdmission"];
const ANY_OF = ["admittingLandings", "cutPerLanding", "applyEachAlone", "createNoteStore"];
const MOST_ROUNDS = 12;
const SLOW_LANDING = { id: "slow", scope: "s", slug: "slow" };

const snapshot = (value) => blameBackend(() => decode(encode(value)));
const numbers = (from, length) => Array.from({ length }, (_, index) => from + index);

// A backend that forgets to await a callback should fail a clause, and not die of an unhandled rejection.
const tracked = (pending, callback) => (...args) => {
  const promise = callback(...args);
  pending.push(promise.catch(keepIfUnmarked));
  return promise;
};

export default class LandingDriver extends Driver {
  expects() {
    return "admittingLandings with its two helpers, cutPerLanding, applyEachAlone, or createNoteStore({dir})";
  }

  capabilities() {
    const { exports } = this;
    if (exports.admittingLandings && !LOOP.every((name) => exports[name])) {
      throw new Unusable("admittingLandings needs requireLandingsAdmitted and LandingsNeedAdmission beside it");
    }
    if (!ANY_OF.some((name) => exports[name])) return null;
    return { ...(super.capabilities() ?? present(exports, ...this.table.optional)), realTime: true };
  }

  #revs = new Map();
  #judge;
  // A caller may well pass the same function for every batch, and its earlier answers still count for nothing.
  #admit = (landings) => this.#judge(landings);

  call_wait(ms, { inAdmitOf }) {
    const script = { firstAskMs: ms };
    if (inAdmitOf === "admittingLandings") return this.call_admittingLandings([[SLOW_LANDING]], script);
    return this.call_applyPatches([{ ...SLOW_LANDING, op: "add", text: "slow" }], script);
  }

  async call_commitPatches(given, script) {
    const patches = given.map((patch) => this.#resolved(patch));
    const baseRevs = patches.map((patch) => patch.baseRev ?? null);
    // Without awaitBackend, which would add turns to overlapping calls.
    try {
      const report = await this.store.applyPatches(patches, script?.admit === false ? {} : { admit: async () => {} });
      return { applied: report.applied.length, baseRevs };
    } catch (error) {
      throw notOurs(error);
    }
  }

  call_cutPerLanding(shares, final) {
    const last = shares.at(-1);
    const given = [numbers(0, last?.opsEnd ?? 0), numbers(100, last?.evidenceEnd ?? 0), shares, final];
    const before = snapshot(given);
    const cuts = blameBackend(() => synchronous(this.exports.cutPerLanding(...given)));
    return { cuts, argumentsUnchanged: isDeepStrictEqual(snapshot(given), before) };
  }

  call_LandingsNeedAdmission(landings) {
    const error = blameBackend(() => new this.exports.LandingsNeedAdmission(landings));
    return { isError: error instanceof Error, landings: error.landings };
  }

  async call_admittingLandings(plans, script = {}) {
    const { admittingLandings, requireLandingsAdmitted, LandingsNeedAdmission } = this.exports;
    const [events, pending, result, failure] = [[], [], {}, notOurs(new Error("the plan failed"))];
    const rejection =
      script.rejection === "needs-admission" ? blameBackend(() => new LandingsNeedAdmission(plans[0]))
      : script.rejection === "not-an-error" ? { denied: true }
      : new Error("rejected");
    let [runs, asks] = [0, 0];

    const run = tracked(pending, async (admitted) => {
      const number = ++runs;
      await pause();
      if (number === script.planFails || number > MOST_ROUNDS) {
        events.push("plan fails");
        throw failure;
      }
      try {
        if (admitted !== undefined) requireLandingsAdmitted(admitted, snapshot(plans[Math.min(number, plans.length) - 1]));
      } catch (error) {
        if (blameBackend(() => error instanceof LandingsNeedAdmission)) events.push({ planNeeds: snapshot(error.landings) });
        throw notOurs(error);
      }
      events.push(admitted === undefined ? "plan runs unconditioned" : "plan passes");
      return result;
    });
    this.#judge = tracked(pending, async (landings) => {
      const rejects = ++asks === script.rejects;
      events.push({ admit: snapshot(landings) });
      if (asks === 1 && script.firstAskMs) await sleep(script.firstAskMs);
      await pause(await pause()); // longer than a plan takes, so that a plan which did not wait shows
      events.push(rejects ? "admit rejects" : "admit resolves");
      if (rejects) throw notOurs(rejection);
    });

    let ending;
    try {
      ending = (await admittingLandings(script.admit === false ? undefined : this.#admit, run)) === result ? "run's result" : "another result";
    } catch (error) {
      ending = error === rejection ? "that rejection" : error === failure ? "that failure" : "another error";
    }
    await Promise.all(pending);
    return { events, result: ending };
  }

  async call_applyEachAlone(given, script = {}) {
    const patches = given.map(({ op = "add", id }, n) => ({ op, id: id ?? `n${n}`, scope: "s", slug: "a", text: `${n}` }));
    const reports = given.map(({ applied, conflicts }) => ({ applied, conflicts }));
    const [events, pending, failure] = [[], [], notOurs(new Error("as the script asked"))];
    let befores = 0;
    const before = () => {
      events.push("before");
      if (++befores === script.beforeThrows) throw failure;
    };
    const backend = {
      reports, // read through `this`, as a real backend's state would be
      applyPatches(given) {
        return tracked(pending, async () => {
          const applyPatches = blameBackend(() => [...given.map((patch) => patches.findIndex((own) => isDeepStrictEqual(own, patch)) + 1)]);
          events.push({ applyPatches });
          await pause();
          events.push("applyPatches ends");
          if (applyPatches.includes(script.applyThrows)) throw failure;
          return snapshot(blameBackend(() => this.reports[applyPatches[0] - 1]) ?? { applied: [], conflicts: [] });
        })();
      },
    };
    let result;
    try {
      result = await this.exports.applyEachAlone(backend, snapshot(patches), before);
    } catch (error) {
      result = error === failure ? "that failure" : thrown(error).message;
    }
    await Promise.all(pending);
    return { events, result };
  }

  async call_listNotes() {
    let notes;
    try {
      notes = snapshot(await this.store.listNotes());
    } catch (error) {
      throw notOurs(error);
    }
    for (const note of Array.isArray(notes) ? notes : []) {
      const revs = this.#revs.get(note?.id) ?? [];
      if (!revs.length || revs.at(-1) !== note?.rev) this.#revs.set(note?.id, [...revs.slice(-1), note?.rev]);
    }
    return notes;
  }

  // A baseRev is the last rev that the note was listed with, or the one before. With none, it is left out.
  #resolved({ baseRev, ...patch }) {
    const rev = baseRev && this.#revs.get(patch.id)?.at(baseRev === "current" ? -1 : -2);
    return rev === undefined ? patch : { ...patch, baseRev: rev };
  }

  async #rival(action, landings, notes) {
    if (action === "takes-the-name") {
      const isTaken = ({ scope, slug }) => notes.some((note) => note.scope === scope && note.slug === slug);
      const [free, ids] = blameBackend(() => [landings.find((each) => !isTaken(each)), notes.map((note) => note.id)]);
      const id = `rival${numbers(1, ids.length + 1).find((n) => !ids.includes(`rival${n}`))}`;
      action = free ? { op: "add", id, scope: free.scope, slug: free.slug, text: "rival" } : "none";
    }
    const patches = action === "none" ? [] : [this.#resolved(action)];
    await awaitBackend(() => this.store.applyPatches(patches, {}));
  }

  async call_applyPatches(given, script = {}) {
    const patches = given.map((patch) => this.#resolved(patch));
    const [asks, pending, rejection] = [[], [], notOurs(new Error("rejected"))];
    const outcome = { asks, baseRevs: patches.map((patch) => patch.baseRev ?? null) };
    let hasEnded = false;
    this.#judge = tracked(pending, async (landings) => {
      const ask = { landings: snapshot(landings), unanswered: true };
      const number = asks.push(ask);
      if (number === 1 && script.firstAskMs) await sleep(script.firstAskMs);
      await pause();
      try {
        ask.notes = await this.call_listNotes();
        await this.#rival(script.rivals?.[number - 1] ?? "none", ask.landings, ask.notes);
        ask.afterRival = await this.call_listNotes();
      } catch (error) {
        ask.failed = thrown(keepIfUnmarked(error)).message;
      }
      if (!hasEnded) delete ask.unanswered;
      if (number === script.rejects || number === MOST_ROUNDS) throw rejection;
    });
    try {
      const report = await this.store.applyPatches(patches, script.admit === false ? {} : { admit: this.#admit });
      const length = (list) => (Array.isArray(list) ? list.length : null);
      Object.assign(outcome, { result: "a report", applied: length(report?.applied), conflicts: length(report?.conflicts) });
    } catch (error) {
      outcome.result = error === rejection ? "that rejection" : thrown(error).message;
    }
    hasEnded = true;
    await Promise.all(pending);
    return { ...outcome, notes: await this.call_listNotes() };
  }
}
