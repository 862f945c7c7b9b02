import type { FaultExports } from "./common.js";

export interface OriginClearanceEvent {
  eventId: string;
  at: number;
  to: "done" | "failed";
  requestId: string;
  detail?: string;
}

export interface OriginClearanceRow {
  clearanceId: string;
  entryId: string;
  scope: string;
  slug: string;
  baseRev: string;
  /** Any JSON object. */
  origin: object;
  requestId: string;
  reason: string;
  at: number;
  status: "pending" | "done" | "failed";
  /** The note's text. While the note is deleted, there is no other copy. */
  entryText: string;
  /** When the note's delete went through. */
  tombstonedAt?: number;
  events: OriginClearanceEvent[];
}

export interface ClearanceSettlement {
  clearanceId: string;
  to: "done" | "failed";
  requestId: string;
  eventId: string;
  now: () => number;
  detail?: string;
  /** Adds the event, and leaves the row pending. */
  keepPending?: boolean;
}

/** Every function is synchronous. */
export interface ClearanceLedger {
  /** Waits for no writer, and throws if the ledger is corrupt. */
  readOriginClearances(controlDir: string): OriginClearanceRow[];
  /** Throws if the entry has a pending row. */
  openOriginClearance(controlDir: string, row: Omit<OriginClearanceRow, "status" | "events">): void;
  /** Only the first mark of a pending row counts. */
  markOriginClearanceTombstoned(controlDir: string, input: { clearanceId: string; now: () => number }): void;
  /** A settled row keeps its status. An unknown id throws. */
  settleOriginClearance(controlDir: string, input: ClearanceSettlement): void;
}

export interface ClearanceExports extends Partial<ClearanceLedger>, FaultExports {
  /** Several processes may use one folder at once. */
  crossProcessSafe?: boolean;
  ORIGIN_CLEARANCES_FILE?: "origin-clearances.json";
}
