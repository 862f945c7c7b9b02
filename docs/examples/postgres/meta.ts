// Peer metadata: its type, and the validator that `append` calls before it touches storage.

export const MAILBOX_INVALID_PEER_META_CODE = "mailbox.invalid_peer_meta";
export const MAILBOX_PEER_FROM_MODES = ["bypass", "prompting"] as const;
export const MAILBOX_PEER_RECORD_KINDS = [
  "peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame",
] as const;
export const MAILBOX_PEER_NOTICE_STATES = [
  "held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable",
] as const;

export interface MailboxPeerNoticeMeta {
  state: string;
  refSeq?: number;
  recipient?: string;
  dropReason?: string;
  finishedAt?: number;
  detail?: string;
  target?: string;
}

export interface MailboxPeerMeta {
  fromSession?: string;
  fromRoot?: string;
  fromMode?: (typeof MAILBOX_PEER_FROM_MODES)[number];
  senderKey?: string;
  kind?: (typeof MAILBOX_PEER_RECORD_KINDS)[number];
  fromScope?: string;
  gateReceiptId?: string;
  notice?: MailboxPeerNoticeMeta;
  urgent?: boolean;
}

/** Callers branch on `code`, since a class does not cross a process boundary. */
export class MailboxStoreError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.name = "MailboxStoreError";
    this.code = code;
  }
}

type Check = (value: unknown) => boolean;

const isText: Check = (value) => typeof value === "string" && value !== "";
const oneOf = (values: readonly unknown[]): Check => (value) => values.includes(value);

function fits(value: unknown, fields: Record<string, Check>): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  // A Map or a Date has no keys of its own, and would pass for an empty record.
  if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) return false;
  // hasOwn, or a key such as "toString" would count as known.
  return Object.entries(value).every(([key, v]) => v === undefined || (Object.hasOwn(fields, key) && fields[key](v)));
}

const NOTICE_FIELDS: Record<keyof MailboxPeerNoticeMeta, Check> = {
  state: oneOf(MAILBOX_PEER_NOTICE_STATES),
  refSeq: Number.isFinite,
  recipient: isText,
  dropReason: isText,
  finishedAt: Number.isFinite,
  detail: isText,
  target: isText,
};

const META_FIELDS: Record<keyof MailboxPeerMeta, Check> = {
  fromSession: isText,
  fromRoot: isText,
  fromMode: oneOf(MAILBOX_PEER_FROM_MODES),
  senderKey: isText,
  kind: oneOf(MAILBOX_PEER_RECORD_KINDS),
  fromScope: isText,
  gateReceiptId: isText,
  notice: (value) => fits(value, NOTICE_FIELDS) && value.state !== undefined,
  urgent: oneOf([true, false]),
};

/** Gives a detached copy, or throws: a malformed record is refused, never stripped or stored. */
export function readMailboxPeerMeta(raw: unknown): MailboxPeerMeta | undefined {
  if (raw === undefined) return undefined;
  if (!fits(raw, META_FIELDS)) throw new MailboxStoreError(MAILBOX_INVALID_PEER_META_CODE, "malformed peerMeta");
  return JSON.parse(JSON.stringify(raw));
}
