import type { Without } from "./common.js";
import type { MailboxPeerMeta } from "./mailbox.js";

/** The first two are reviews, which have a deadline. */
export type HoldCause = "mode-mismatch" | "no-mode-asserted" | "explicit-setting";
export type HoldVerdict = { verdict: "accept" } | { verdict: "refuse" } | { verdict: "hold"; cause: HoldCause };

/** The types that `holdVocabulary` can reword. A queue with words of its own passes its own as `W`. */
export interface HoldWords<Cause = HoldCause, Verdict = HoldVerdict> {
  cause: Cause;
  verdict: Verdict;
}
type AnyWords = HoldWords<string, { verdict: string; cause?: string }>;

export type PeerHeldSettlement = "expired" | "delivered" | "refused" | "denied" | "dropped";
export type PeerDeliveryReceiptState = "held" | PeerHeldSettlement;
export type PeerHeldSettleReason =
  | "evicted" | "deadline" | "shutdown" | "rejudge" | "approved" | "denied" | "cancelled" | "inject_failed" | "superseded";
export type PeerHeldSettleOutcome =
  | "gone" | "delivered" | "released_pending" | "dropped" | "dropped_by_policy" | "denied" | "expired";

export interface PeerHeldEntry<W extends AnyWords = HoldWords> {
  readonly seq: number;
  readonly box: string;
  readonly content: string;
  readonly from?: string;
  readonly sentAt: number;
  readonly hopChain?: readonly string[];
  readonly peerMeta?: MailboxPeerMeta;
  readonly heldAt: number;
  cause: W["cause"];
  /** It has leave to go, and waits for a run to take it. */
  released?: boolean;
}

export interface PeerClock {
  now(): number;
  /** The handle may be anything, even 0. */
  setTimeout(fn: () => void, ms: number): unknown;
  clearTimeout(handle: unknown): void;
}

export interface PeerHeldQueueSink<W extends AnyWords = HoldWords> {
  judge(entry: PeerHeldEntry<W>): W["verdict"];
  /** Hands an entry to the run. After "deferred" the entry waits, and after a throw it is dropped. */
  inject?(entry: PeerHeldEntry<W>): void | "deferred";
  receipt(entry: PeerHeldEntry<W>, state: PeerDeliveryReceiptState): void;
  onHeld?(entry: PeerHeldEntry<W>, heldCount: number, cause: W["cause"], reannounce: boolean): void;
  onSettled?(entry: PeerHeldEntry<W>, settlement: PeerHeldSettlement, reason: PeerHeldSettleReason, heldCount: number): void;
}

export interface PeerHeldQueueConfig<W extends AnyWords = HoldWords> {
  sink: PeerHeldQueueSink<W>;
  /** How long a review may last. With null there is no deadline. */
  dialogExpiryMs: number | null;
}

/** Every method is synchronous. */
export interface PeerHeldQueue<W extends AnyWords = HoldWords> {
  readonly key: string;
  configure(cfg: PeerHeldQueueConfig<W>): void;
  /** Stops injection until the next `configure`. */
  detachLeg(): void;
  configured(): boolean;
  /** If the queue is full, its first entry is evicted. */
  hold(entry: Omit<PeerHeldEntry<W>, "heldAt" | "released">): void;
  rejudge(): { released: number; refused: number; held: number };
  /** Retires and counts the entries whose seq is not in `present`. */
  reconcile(present: ReadonlySet<number>): number;
  settle(seq: number, decision: "approve" | "deny" | "cancel"): PeerHeldSettleOutcome;
  list(): readonly PeerHeldEntry<W>[];
  size(): number;
  /** Expires every entry. */
  shutdown(): void;
  /** How each entry left, by seq. */
  decisions(): ReadonlyMap<number, PeerHeldSettlement>;
  forgetDecisions(seqs: Iterable<number>): void;
}

// For plain JavaScript, `tsc` infers that `settle` gives any string.
interface AnyQueue extends Omit<PeerHeldQueue<AnyWords>, "settle"> {
  settle(...args: Parameters<PeerHeldQueue["settle"]>): string;
}
type Queue<Unsupported> = Without<AnyQueue, Unsupported>;

export interface HoldsExports<Unsupported = never> {
  /** The queue must take its time and timers from `clock`. */
  createPeerHeldQueue?(key: string, opts?: { cap?: number; clock?: PeerClock }): Queue<Unsupported>;
  /** Your own word for a verdict or a cause, as in `{accept: "allow"}`. */
  holdVocabulary?: Partial<Record<HoldVerdict["verdict"] | HoldCause, string>>;

  // Each of the rest is checked if it is there.
  PEER_HELD_DECISION_MEMORY?: number;
  peerHeldQueueFor?(scope: string, sessionId: string, opts?: { cap?: number; clock?: PeerClock; box?: string }): Queue<Unsupported>;
  peerHeldQueueIfAny?(scope: string, sessionId: string, box?: string): Queue<Unsupported> | undefined;
  peerHeldQueueKey?(scope: string, sessionId: string, box?: string): string;
  resetPeerHeldQueuesForTests?(): void;
  realPeerClock?: PeerClock;
}

export {}; // or a .d.ts file exports every name
