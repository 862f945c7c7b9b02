import type { Awaitable, FaultExports, Place } from "./common.js";

/** A file that a patch writes or removes. */
export interface PatchLanding {
  readonly id: string;
  readonly scope: string;
  readonly slug: string;
}

/** The caller's judge. It says no by rejecting. */
export type AdmitLandings = (landings: readonly PatchLanding[]) => Promise<void>;

/** An update to another slug is a rename. */
export interface NotePatch extends PatchLanding {
  op: "add" | "update" | "delete";
  text?: string;
  baseRev?: string;
}

export interface Note extends PatchLanding {
  text: string;
  rev: string;
}

export interface PatchReport {
  applied: unknown[];
  conflicts: unknown[];
}

export interface NoteStore {
  applyPatches(patches: readonly NotePatch[], opts?: { admit?: AdmitLandings }): Promise<PatchReport>;
  listNotes(): Promise<readonly Note[]>;
  /** Called before a reopening, and at the end of a case. */
  close?(): unknown;
}

/** Where a patch's part of each list ends. If the patch lands, `landed` is the account after it. */
export interface PatchShare<R> {
  readonly opsEnd: number;
  readonly evidenceEnd: number;
  readonly landed?: R;
}

/** One commit. */
export interface LandingCut<O, E, R> {
  ops: O[];
  evidence: E[];
  account: R;
}

export interface LandingExports extends FaultExports {
  createNoteStore?(place: Place): Awaitable<NoteStore>;
  /** Several processes may use one `dir` at once. */
  crossProcessSafe?: boolean;
  /** The loop of plan, ask, plan again. It needs the next two beside it. */
  admittingLandings?<T>(admit: AdmitLandings | undefined, run: (admitted: ReadonlySet<string> | undefined) => Promise<T>): Promise<T>;
  /** Throws `LandingsNeedAdmission` for those that are not admitted. */
  requireLandingsAdmitted?(admitted: ReadonlySet<string>, landings: readonly PatchLanding[]): void;
  LandingsNeedAdmission?: new (landings: readonly PatchLanding[]) => Error & { readonly landings: readonly PatchLanding[] };
  /** Splits a batch, so that no commit has the landings of two patches. */
  cutPerLanding?<O, E, R>(ops: readonly O[], evidence: readonly E[], shares: readonly PatchShare<R>[], finalAccount: R): LandingCut<O, E, R>[];
  /** One call a patch, for a backend that cannot ask. */
  applyEachAlone?(backend: Pick<NoteStore, "applyPatches">, patches: readonly NotePatch[], before: () => void): Promise<PatchReport>;
  MAX_LANDING_ADMISSION_ROUNDS?: 4;
}
