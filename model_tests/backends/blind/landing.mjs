// Model-written from the declaration alone: landing admission, and an in-memory note store that follows it.
// Sound when FAULT is unset; FAULT=<name> switches on exactly one of the faults below.

export const faults = {
  "rounds-constant-wrong": "The exported round limit is 5, although the loop still stops at 4.",
  "signal-not-an-error": "LandingsNeedAdmission does not extend Error.",
  "key-ignores-id": "Admitting one note's landing also admits another note at the same file.",
  "key-ignores-scope": "Admitting a landing also admits the same id and slug in another scope.",
  "key-ignores-slug": "Admitting a landing also admits any other spelling of it.",
  "require-names-all": "The throw also names landings that were already admitted.",
  "require-names-first": "The throw names only the first landing still to be admitted.",
  "require-passes-on-any": "One admitted landing lets the whole plan through.",
  "require-throws-on-empty": "A plan with no landings throws while nothing has been admitted.",
  "cut-skips-falsy-account": "A landing whose account is falsy does not close a cut.",
  "cut-at-every-patch": "A patch with operations but no landing gets a cut of its own.",
  "cut-restore-rides-back": "A patch with no landing joins the cut before it rather than the one after.",
  "cut-merges-last-two": "The last two landings share one cut.",
  "cut-tail-separate": "What follows the last landing gets an extra cut.",
  "cut-tail-ops-lost": "Operations after the last landing are in no cut.",
  "cut-tail-evidence-lost": "Evidence after the last landing is in no cut.",
  "cut-evidence-by-ops-end": "Evidence is split at the offsets of the operations.",
  "cut-evidence-cumulative": "Each cut repeats the evidence of the cuts before it.",
  "cut-all-final-account": "Every cut leaves the final account.",
  "cut-last-keeps-landed": "The last cut leaves its landing's account instead of the final one.",
  "alone-pairs-same-id": "Consecutive patches of one note go to the backend in a single call.",
  "alone-before-once": "The holder check runs only ahead of the first call.",
  "alone-before-late": "The holder check runs after each call.",
  "alone-swallows-before": "A failing holder check ends the batch with a partial report instead of an error.",
  "alone-stops-at-conflict": "Patches after a conflict are never handed over.",
  "alone-keeps-last-conflicts": "The merged report holds only the last call's conflicts.",
  "alone-unbound-backend": "applyPatches is called without its backend as this.",
  "no-admit-empty-set": "With no admit, the attempt is given an empty set instead of undefined.",
  "first-run-unconditioned": "With an admit, the first attempt is given undefined and so writes unasked.",
  "admit-not-awaited": "The next attempt starts before admit has answered.",
  "rejection-wrapped": "A rejection from admit reaches the caller inside a new error.",
  "rejection-retried": "A rejection from admit is swallowed once and the question put again.",
  "admitted-forgotten": "Each round forgets what earlier rounds admitted, so the caller is asked again.",
  "other-errors-retried": "An unrelated failure of the attempt is swallowed once and the attempt repeated.",
  "rounds-one-extra": "A name that keeps moving is asked about five times.",
  "rounds-too-few": "The loop gives up after two questions.",
  "give-up-writes-anyway": "When the rounds are spent, one last attempt runs with no condition.",
  "store-asks-requested-slug": "An add is asked about under its requested slug, not its suffixed one.",
  "store-omits-delete": "The file that a delete removes is not asked about.",
  "store-omits-rename-source": "The file that a rename leaves is not asked about.",
  "store-omits-plain-update": "An update that keeps its slug is not asked about.",
  "store-asks-about-conflicts": "A patch that conflicts and touches no file is asked about too.",
  "store-asks-per-patch": "A batch is asked and written patch by patch, so a late rejection leaves earlier writes.",
  "store-admits-under-lock": "The lock stays taken while admit is awaited, so other callers wait.",
  "store-renames-after-judgment": "A name taken during admit is suffixed and written without a new question.",
  "store-commits-stale-plan": "The plan made before admit is written without planning again.",
};

const bug = (name) => process.env.FAULT === name;
if (process.env.FAULT && !Object.hasOwn(faults, process.env.FAULT)) {
  throw new Error(`unknown FAULT: ${process.env.FAULT}`);
}

const ROUNDS = 4;
export const MAX_LANDING_ADMISSION_ROUNDS = bug("rounds-constant-wrong") ? 5 : ROUNDS;

export class LandingsNeedAdmission extends (bug("signal-not-an-error") ? class {} : Error) {
  constructor(landings) {
    super(`${landings.length} landing(s) still to be admitted`);
    this.name = "LandingsNeedAdmission";
    this.landings = landings;
  }
}

const keyOf = ({ id, scope, slug }) =>
  JSON.stringify([
    bug("key-ignores-id") ? "" : id,
    bug("key-ignores-scope") ? "" : scope,
    bug("key-ignores-slug") ? "" : slug,
  ]);

export function requireLandingsAdmitted(admitted, landings) {
  const missing = landings.filter((landing) => !admitted.has(keyOf(landing)));
  if (missing.length === 0 && !(admitted.size === 0 && bug("require-throws-on-empty"))) return;
  if (missing.length < landings.length && bug("require-passes-on-any")) return;
  if (bug("require-names-all")) throw new LandingsNeedAdmission([...landings]);
  throw new LandingsNeedAdmission(bug("require-names-first") ? missing.slice(0, 1) : missing);
}

export function cutPerLanding(ops, evidence, shares, finalAccount) {
  const ends = []; // the shares at which a cut closes
  shares.forEach((share, i) => {
    const lands = bug("cut-skips-falsy-account") ? Boolean(share.landed) : share.landed !== undefined;
    const hasOps = share.opsEnd > (shares[i - 1]?.opsEnd ?? 0);
    if (lands) ends.push(share);
    else if (hasOps && bug("cut-at-every-patch")) ends.push({ ...share, landed: ends.at(-1)?.landed ?? finalAccount });
    else if (ends.length && bug("cut-restore-rides-back")) ends.push({ ...share, landed: ends.pop().landed });
  });
  if (ends.length > 1 && bug("cut-merges-last-two")) ends.splice(-2, 1);

  // The last cut is stretched to the end of the batch.
  const last = bug("cut-tail-separate") && ends.at(-1)?.opsEnd < ops.length ? undefined : ends.pop();
  ends.push({
    opsEnd: last && bug("cut-tail-ops-lost") ? last.opsEnd : ops.length,
    evidenceEnd: last && bug("cut-tail-evidence-lost") ? last.evidenceEnd : evidence.length,
    landed: last && bug("cut-last-keeps-landed") ? last.landed : finalAccount,
  });
  const mark = bug("cut-evidence-by-ops-end") ? "opsEnd" : "evidenceEnd";
  return ends.map((end, i) => ({
    ops: ops.slice(ends[i - 1]?.opsEnd ?? 0, end.opsEnd),
    evidence: evidence.slice(bug("cut-evidence-cumulative") ? 0 : (ends[i - 1]?.[mark] ?? 0), end[mark]),
    account: bug("cut-all-final-account") ? finalAccount : end.landed,
  }));
}

function merge(into, report) {
  into.applied.push(...report.applied);
  into.conflicts.push(...report.conflicts);
}

export async function applyEachAlone(backend, patches, before) {
  const total = { applied: [], conflicts: [] };
  for (let i = 0; i < patches.length; i++) {
    try {
      if (!bug("alone-before-late") && !(i > 0 && bug("alone-before-once"))) before();
    } catch (error) {
      if (bug("alone-swallows-before")) break;
      throw error;
    }
    const batch = [patches[i]];
    if (bug("alone-pairs-same-id") && patches[i + 1]?.id === patches[i].id) batch.push(patches[++i]);
    const report = await backend.applyPatches.call(bug("alone-unbound-backend") ? undefined : backend, batch);
    if (bug("alone-before-late")) before();
    if (bug("alone-keeps-last-conflicts")) total.conflicts = [];
    merge(total, report);
    if (report.conflicts.length && bug("alone-stops-at-conflict")) break;
  }
  return total;
}

async function ask(admit, landings) {
  if (bug("admit-not-awaited")) return void Promise.resolve(admit(landings)).catch(() => {});
  try {
    await admit(landings);
  } catch (error) {
    if (bug("rejection-retried")) return admit(landings);
    throw bug("rejection-wrapped") ? new Error(error?.message, { cause: error }) : error;
  }
}

export async function admittingLandings(admit, run) {
  if (admit === undefined) return run(bug("no-admit-empty-set") ? new Set() : undefined);
  const limit = bug("rounds-one-extra") ? ROUNDS + 1 : bug("rounds-too-few") ? 2 : ROUNDS;
  const admitted = new Set();
  for (let asked = 0; ; asked++) {
    let landings;
    try {
      return await run(asked === 0 && bug("first-run-unconditioned") ? undefined : new Set(admitted));
    } catch (error) {
      if (error instanceof LandingsNeedAdmission) landings = error.landings;
      else if (asked === 0 && bug("other-errors-retried")) continue;
      else throw error;
    }
    if (asked === limit) {
      if (bug("give-up-writes-anyway")) return run(undefined);
      throw new Error(`the landings were still moving after ${limit} rounds of admission`);
    }
    const keys = landings.map(keyOf); // taken first: admit cannot widen what it was shown
    await ask(admit, landings);
    if (bug("admitted-forgotten")) admitted.clear();
    for (const key of keys) admitted.add(key);
  }
}

/** What the patches would do to `current`, which is left untouched. */
function plan(current, patches) {
  const notes = new Map(current);
  const report = { applied: [], conflicts: [] };
  const landings = new Map();
  const land = ({ id, scope, slug }) => landings.set(JSON.stringify([id, scope, slug]), { id, scope, slug });
  for (const patch of patches) {
    const { op, id, baseRev } = patch;
    const old = notes.get(id);
    const stale = old && baseRev !== undefined && baseRev !== old.rev;
    if (op === "add" ? old : !old || stale) {
      report.conflicts.push({ op, id, reason: op === "add" ? "exists" : old ? "stale" : "missing" });
      if (bug("store-asks-about-conflicts")) land(patch);
      continue;
    }
    notes.delete(id);
    if (op === "delete") {
      if (!bug("store-omits-delete")) land(old);
      report.applied.push({ op, id, scope: old.scope, slug: old.slug });
      continue;
    }
    const scope = patch.scope ?? old.scope;
    const wanted = patch.slug ?? old.slug;
    const taken = new Set([...notes.values()].filter((note) => note.scope === scope).map((note) => note.slug));
    let slug = wanted;
    for (let n = 2; taken.has(slug); n++) slug = `${wanted}-${n}`;
    const note = { id, scope, slug, text: patch.text ?? old?.text ?? "", rev: String(Number(old?.rev ?? 0) + 1) };
    const moved = old && (old.scope !== scope || old.slug !== slug);
    if (!old) land(bug("store-asks-requested-slug") ? patch : note);
    else if (moved || !bug("store-omits-plain-update")) land(note);
    if (moved && !bug("store-omits-rename-source")) land(old);
    notes.set(id, note);
    report.applied.push({ op, id, scope, slug, rev: note.rev });
  }
  return { notes, report, landings: [...landings.values()] };
}

/** The notes live in memory, so `dir` is accepted and not used. */
export function createNoteStore() {
  const notes = new Map();
  let tail = Promise.resolve();
  function locked(work) {
    const result = tail.then(work);
    tail = result.catch(() => {});
    return result;
  }

  function apply(patches, admit) {
    let first;
    const attempt = async (admitted) => {
      const replanned = first !== undefined;
      const next = replanned && bug("store-commits-stale-plan") ? first : plan(notes, patches);
      first ??= next;
      const judged = bug("store-renames-after-judgment") ? first : next;
      if (admit && admitted) requireLandingsAdmitted(admitted, judged.landings);
      for (const { id } of next.report.applied) {
        if (next.notes.has(id)) notes.set(id, next.notes.get(id));
        else notes.delete(id);
      }
      return next.report;
    };
    if (bug("store-admits-under-lock")) return locked(() => admittingLandings(admit, attempt));
    return admittingLandings(admit, (admitted) => locked(() => attempt(admitted)));
  }

  return {
    async applyPatches(patches, { admit } = {}) {
      if (!bug("store-asks-per-patch")) return apply(patches, admit);
      const total = { applied: [], conflicts: [] };
      for (const patch of patches) merge(total, await apply([patch], admit));
      return total;
    },
    listNotes: () => locked(() => [...notes.values()].map((note) => ({ ...note }))),
  };
}
