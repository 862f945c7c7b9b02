import type { Awaitable, FaultExports, Place, Without } from "./common.js";

export type MailboxPeerFromMode = "bypass" | "prompting";
export type MailboxPeerRecordKind = "peer_message" | "idle_notice" | "delivery_notice" | "idle_subscription" | "engine_frame";
export type MailboxPeerNoticeState =
  | "held" | "denied" | "expired" | "delivered" | "refused" | "dropped" | "idle" | "exited" | "unavailable";
export type MailboxStoreErrorCode = "mailbox.recipient_tombstoned" | "mailbox.invalid_peer_meta" | "mailbox.cross_process_unsafe";

export interface MailboxPeerNoticeMeta {
  /** `append` refuses any but a `MailboxPeerNoticeState`. */
  state: string;
  refSeq?: number;
  recipient?: string;
  dropReason?: string;
  finishedAt?: number;
  detail?: string;
  target?: string;
}

/** `append` refuses any other key, and an empty string. */
export interface MailboxPeerMeta {
  fromSession?: string;
  fromRoot?: string;
  fromMode?: MailboxPeerFromMode;
  senderKey?: string;
  kind?: MailboxPeerRecordKind;
  fromScope?: string;
  gateReceiptId?: string;
  notice?: MailboxPeerNoticeMeta;
  urgent?: boolean;
}

export interface MailboxAppendMessage<Meta = MailboxPeerMeta> {
  from?: string;
  content: string;
  sentAt: number;
  hopChain?: string[];
  peerMeta?: Meta;
}

export interface MailboxMessage<Meta = MailboxPeerMeta> extends MailboxAppendMessage<Meta> {
  seq: number;
}

export interface MailboxLease<Meta = MailboxPeerMeta> {
  messages: MailboxMessage<Meta>[];
  /** The seq of the last message. */
  maxSeq: number;
}

export interface MailboxAckResult {
  readonly acked: boolean;
}

/** Each (scope, handle) is a box. A store that only passes `peerMeta` along may take `unknown` for `Meta`. */
export interface MailboxStore<Meta = MailboxPeerMeta> {
  /** Several processes may use one `dir` at once. It turns on races. */
  readonly crossProcessSafe?: boolean;
  /** Gives the message's seq. */
  append(scope: string, handle: string, msg: MailboxAppendMessage<Meta>): Promise<number>;
  /** Gives all that is unacked, or null if there is none or a rival's lease is live. */
  claimLease(scope: string, handle: string, owner: string, ttlMs: number, now?: number): Promise<MailboxLease<Meta> | null>;
  /** Deletes through `upToSeq`, but only for the lease's holder. */
  ack(scope: string, handle: string, owner: string, upToSeq: number): Promise<MailboxAckResult>;
  releaseLease(scope: string, handle: string, owner: string): Promise<void>;
  /** Counts the messages that no live lease covers. */
  peekCount(scope: string, handle: string): Promise<number>;
  /** Removes the box, numbering and all. */
  drop(scope: string, handle: string): Promise<void>;
  /** Empties the scope's old boxes, and counts them. Their numbering goes on. */
  reap(scope: string, now: number, opts?: { maxAgeMs?: number }): Promise<number>;
  /** Called before a reopening, and at the end of a case. */
  close?(): unknown;
}

// A refusal has a code and a reason. This is no union, as `tsc` infers none for plain JavaScript.
type MountVerdict = { ok: boolean; code?: string | undefined; reason?: string | undefined };

// The checker sends malformed metadata too, so a target's store may type it as it likes.
type Store<Unsupported> = Without<MailboxStore<unknown>, Unsupported>;

export interface MailboxExports<Unsupported = never> extends FaultExports {
  createMailboxStore?(place: Place): Awaitable<Store<Unsupported>>;
  /** Checked if there is no factory. */
  InMemoryMailboxStore?: new () => Store<Unsupported>;
  /** Removes what a case stored outside its folder. */
  destroyMailboxStore?(place: Place): unknown;
  /** Makes `append` refuse this recipient. */
  tombstoneRecipient?(store: Store<Unsupported>, scope: string, handle: string): unknown;
  /** The store ignores `now`, so expiry is checked by real waits. */
  ownClock?: boolean;

  // Each of the rest is checked if it is there.
  readMailboxPeerMeta?(raw: unknown): MailboxPeerMeta | undefined;
  cloneMailboxPeerMeta?(meta: MailboxPeerMeta | undefined): MailboxPeerMeta | undefined;
  detachMailboxMessage?(message: MailboxMessage): MailboxMessage;
  newestSentAt?(messages: readonly MailboxMessage[]): number | undefined;
  mailboxCrossProcessMountVerdict?(store: { crossProcessSafe?: unknown }): MountVerdict;
  MailboxStoreError?: new (code: MailboxStoreErrorCode, message: string) => Error & { readonly code: string };
  MAILBOX_PEER_FROM_MODES?: readonly string[];
  MAILBOX_PEER_RECORD_KINDS?: readonly string[];
  MAILBOX_PEER_NOTICE_STATES?: readonly string[];
  MAILBOX_INVALID_PEER_META_CODE?: "mailbox.invalid_peer_meta";
  MAILBOX_TOMBSTONED_RECIPIENT_CODE?: "mailbox.recipient_tombstoned";
  MAILBOX_CROSS_PROCESS_UNSAFE_CODE?: "mailbox.cross_process_unsafe";
}

export {}; // or a .d.ts file exports every name
