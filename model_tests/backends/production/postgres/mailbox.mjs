// Model-written from the declaration alone, without sight of the checker.
//
// A mailbox store on PostgreSQL at $DATABASE_URL. With FAULT unset it is sound; FAULT=<name> turns on one of `faults`.
// Every write is one transaction that first takes advisory locks: its scope's, shared, and its box's, exclusive.
// `reap` spans boxes, so it takes the scope's lock exclusively.

import { exec } from "node:child_process";
import { createHash } from "node:crypto";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";

export const faults = {
  shared_connection:
    "Overlapping transactions share one connection, so its locks exclude nobody and two owners win one box.",
  transaction_on_pool:
    "Each statement of a transaction goes through pool.query, so overlapping calls mix up their transactions.",
  nested_checkout:
    "append asks the pool for a second connection while it holds one, so a pool's worth of appends starve each other.",
  search_path_once:
    "search_path is set on the first connection only, so calls on any further connection find no tables.",
  cached_empty:
    "An instance remembers a box as empty until it appends to it itself, so it never claims another process's mail.",
  schema_race:
    "CREATE ... IF NOT EXISTS runs without a lock, so one of several simultaneous first opens throws.",
  claim_unlocked:
    "claimLease reads and writes the lease without the box's lock, so two owners win one box.",
  ack_unlocked:
    "ack checks the owner without the box's lock, so it deletes messages that a rival has just leased.",
  reap_unlocked:
    "reap finds old boxes and then clears them without a lock, so it deletes a fresh message that came in between.",
  serialization_failure:
    "Transactions run at REPEATABLE READ with no retry, so overlapping writes to one box throw on a healthy server.",
  split_append:
    "append commits its seq before it inserts the message, so an ack of a later seq deletes a message nobody saw.",
  split_drop:
    "drop commits the messages' deletion before the box's, so an interrupted drop keeps the old seq and lease.",
  blind_retry:
    "A transaction is run again when its COMMIT gets no reply, so one append parks its message twice.",
  commit_error_ignored:
    "A failed COMMIT is ignored, so a call reports a write that the server rolled back.",
  error_reads_as_empty:
    "claimLease answers null when its connection fails, though the box has mail that is free to claim.",
  idle_error_unhandled:
    "The pool has no error listener, so losing an idle connection kills the process.",
  busy_error_unhandled:
    "A checked-out connection has no error listener, so losing it during a transaction kills the process.",
  slot_leak:
    "A failed transaction never returns its connection, so a pool's worth of failures stops the store for good.",
  async_commit:
    "synchronous_commit is off, so a server crash loses the last writes that were confirmed.",
  unlogged_tables:
    "The tables are UNLOGGED, so a server crash empties them.",
};

const FAULT = process.env.FAULT || undefined;
if (FAULT !== undefined && !Object.hasOwn(faults, FAULT)) throw new Error(`unknown FAULT: ${FAULT}`);

const POOL_SIZE = 5;
const ignore = () => {};

// Peer metadata

export const MAILBOX_INVALID_PEER_META_CODE = "mailbox.invalid_peer_meta";
export const MAILBOX_TOMBSTONED_RECIPIENT_CODE = "mailbox.recipient_tombstoned";

export class MailboxStoreError extends Error {
  constructor(code, message) {
    super(message);
    this.name = "MailboxStoreError";
    this.code = code;
  }
}

const isText = (value) => typeof value === "string" && value !== "";
const oneOf = (...values) => (value) => values.includes(value);

function fits(value, fields) {
  if (typeof value !== "object" || value === null) return false;
  if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) return false;
  return Object.entries(value).every(([key, v]) => v === undefined || (Object.hasOwn(fields, key) && fields[key](v)));
}

const NOTICE_FIELDS = {
  state: oneOf("held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable"),
  refSeq: Number.isFinite,
  recipient: isText,
  dropReason: isText,
  finishedAt: Number.isFinite,
  detail: isText,
  target: isText,
};

const META_FIELDS = {
  fromSession: isText,
  fromRoot: isText,
  fromMode: oneOf("bypass", "prompting"),
  senderKey: isText,
  kind: oneOf("peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"),
  fromScope: isText,
  gateReceiptId: isText,
  notice: (value) => fits(value, NOTICE_FIELDS) && value.state !== undefined,
  urgent: oneOf(true, false),
};

export function readMailboxPeerMeta(raw) {
  if (raw === undefined) return undefined;
  if (!fits(raw, META_FIELDS)) throw new MailboxStoreError(MAILBOX_INVALID_PEER_META_CODE, "malformed peerMeta");
  return JSON.parse(JSON.stringify(raw));
}

// The store

// Names are stored as digests: a column takes no NUL or lone surrogate, and an index takes no long value.
const digest = (...parts) => createHash("sha256").update(JSON.stringify(parts)).digest("hex");
const lockId = (...parts) => BigInt(`0x${digest(...parts).slice(0, 15)}`);
const boxKey = (scope, handle) => [digest(scope), digest(handle)];
const schemaOf = (dir) => pg.escapeIdentifier(basename(dir));

const BOX = "scope = $1 AND handle = $2";
const NO_LEASE = "owner = NULL, expires_at = NULL, leased_to = NULL";

class PostgresMailboxStore {
  crossProcessSafe = true;

  #schema;
  #boxes;
  #messages;
  #pool;
  #closing;
  #shared; // shared_connection only
  #knownEmpty = new Set(); // cached_empty only

  constructor(schema) {
    const prefix = FAULT === "search_path_once" ? "" : `${schema}.`;
    this.#schema = schema;
    this.#boxes = `${prefix}boxes`;
    this.#messages = `${prefix}messages`;
    this.#pool = new pg.Pool({
      connectionString: process.env.DATABASE_URL,
      options: `-c synchronous_commit=${FAULT === "async_commit" ? "off" : "on"}`,
      max: POOL_SIZE,
      idleTimeoutMillis: 0,
      keepAlive: true,
      connectionTimeoutMillis: 30_000,
      query_timeout: 30_000,
      // A client that vanishes without closing its socket must not hold its locks for ever.
      idle_in_transaction_session_timeout: 10_000,
    });
    if (FAULT !== "idle_error_unhandled") this.#pool.on("error", ignore);
    if (FAULT !== "busy_error_unhandled") this.#pool.on("connect", (client) => client.on("error", ignore));
  }

  async open() {
    const table = FAULT === "unlogged_tables" ? "UNLOGGED TABLE" : "TABLE";
    // Statements sent as one string run as one transaction.
    await this.#pool.query(`
      ${FAULT === "schema_race" ? "" : `SELECT pg_advisory_xact_lock(${lockId(this.#schema)});`}
      CREATE SCHEMA IF NOT EXISTS ${this.#schema};
      CREATE ${table} IF NOT EXISTS ${this.#schema}.boxes (
        scope text, handle text, last_seq bigint NOT NULL DEFAULT 0, tombstoned boolean NOT NULL DEFAULT false,
        owner text, expires_at float8, leased_to bigint,
        PRIMARY KEY (scope, handle));
      CREATE ${table} IF NOT EXISTS ${this.#schema}.messages (
        scope text, handle text, seq bigint, sent_at float8 NOT NULL, body text NOT NULL,
        PRIMARY KEY (scope, handle, seq),
        FOREIGN KEY (scope, handle) REFERENCES ${this.#schema}.boxes ON DELETE CASCADE)`);
    if (FAULT === "search_path_once") await this.#pool.query(`SET search_path = ${this.#schema}`);
  }

  close() {
    return (this.#closing ??= this.#pool.end());
  }

  // Gives a connection, and the function that returns it to the pool or, if it failed, discards it.
  async #checkOut() {
    if (FAULT === "transaction_on_pool") return { db: this.#pool, release: ignore };
    if (FAULT === "shared_connection") return this.#checkOutShared();
    const db = await this.#pool.connect();
    return { db, release: (failed) => db.release(failed) };
  }

  async #checkOutShared() {
    const shared = (this.#shared ??= { users: 0, failed: false, connecting: this.#pool.connect() });
    shared.users += 1;
    const db = await shared.connecting.catch((error) => {
      if (this.#shared === shared) this.#shared = undefined;
      throw error;
    });
    const release = (failed) => {
      shared.users -= 1;
      shared.failed ||= failed;
      if (this.#shared === shared && (failed || shared.users === 0)) this.#shared = undefined;
      if (shared.users === 0) db.release(shared.failed);
    };
    return { db, release };
  }

  // At READ COMMITTED each statement after the locks sees all that their last holder wrote.
  async #transaction(locks, work, retries = FAULT === "blind_retry" ? 2 : 0) {
    const level = FAULT === "serialization_failure" ? "REPEATABLE READ" : "READ COMMITTED";
    const { db, release } = await this.#checkOut();
    let committing = false;
    let result;
    try {
      await db.query([`BEGIN ISOLATION LEVEL ${level}`, ...locks].join("; "));
      result = await work(db);
      committing = true;
      await db.query("COMMIT");
    } catch (error) {
      // Discarding the connection rolls back whatever is still open on it.
      if (FAULT !== "slot_leak") release(true);
      if (committing && FAULT === "commit_error_ignored") return result;
      if (committing && retries > 0) return this.#transaction(locks, work, retries - 1);
      throw error;
    }
    release(false);
    return result;
  }

  #inBox(scope, handle, work, { locked = true } = {}) {
    const locks = [`SELECT pg_advisory_xact_lock_shared(${lockId(this.#schema, scope)})`];
    if (locked) locks.push(`SELECT pg_advisory_xact_lock(${lockId(this.#schema, scope, handle)})`);
    return this.#transaction(locks, work);
  }

  async append(scope, handle, { from, content, sentAt, hopChain, peerMeta }) {
    const body = JSON.stringify({ from, content, hopChain, peerMeta: readMailboxPeerMeta(peerMeta) });
    const key = boxKey(scope, handle);
    const insert = (db, seq) =>
      db.query(`INSERT INTO ${this.#messages} VALUES ($1, $2, $3, $4, $5)`, [...key, seq, sentAt, body]);

    const seq = await this.#inBox(scope, handle, async (db) => {
      const reader = FAULT === "nested_checkout" ? this.#pool : db;
      const tombstone = await reader.query(`SELECT FROM ${this.#boxes} WHERE ${BOX} AND tombstoned`, key);
      if (tombstone.rowCount > 0) return undefined;
      const { rows } = await db.query(
        `INSERT INTO ${this.#boxes} AS box (scope, handle, last_seq) VALUES ($1, $2, 1)
         ON CONFLICT (scope, handle) DO UPDATE SET last_seq = box.last_seq + 1 RETURNING last_seq`,
        key,
      );
      if (FAULT !== "split_append") await insert(db, rows[0].last_seq);
      return Number(rows[0].last_seq);
    }).finally(() => this.#knownEmpty.delete(key.join()));

    if (seq === undefined) throw new MailboxStoreError(MAILBOX_TOMBSTONED_RECIPIENT_CODE, "recipient is tombstoned");
    if (FAULT === "split_append") await this.#inBox(scope, handle, (db) => insert(db, seq));
    return seq;
  }

  async claimLease(scope, handle, owner, ttlMs, now = Date.now()) {
    const key = boxKey(scope, handle);
    if (this.#knownEmpty.has(key.join())) return null;

    const claim = async (db) => {
      const rival = await db.query(
        `SELECT FROM ${this.#boxes} WHERE ${BOX} AND owner <> $3 AND expires_at > $4`,
        [...key, digest(owner), now],
      );
      if (rival.rowCount > 0) return null;
      const { rows } = await db.query(`SELECT * FROM ${this.#messages} WHERE ${BOX} ORDER BY seq`, key);
      if (rows.length === 0) {
        if (FAULT === "cached_empty") this.#knownEmpty.add(key.join());
        return null;
      }
      const messages = rows.map((row) => ({ seq: Number(row.seq), sentAt: row.sent_at, ...JSON.parse(row.body) }));
      const maxSeq = messages.at(-1).seq;
      await db.query(
        `UPDATE ${this.#boxes} SET owner = $3, expires_at = $4, leased_to = $5 WHERE ${BOX}`,
        [...key, digest(owner), now + ttlMs, maxSeq],
      );
      return { messages, maxSeq };
    };
    const claiming = this.#inBox(scope, handle, claim, { locked: FAULT !== "claim_unlocked" });
    return FAULT === "error_reads_as_empty" ? claiming.catch(() => null) : claiming;
  }

  async ack(scope, handle, owner, upToSeq) {
    const key = boxKey(scope, handle);
    const consume = async (db) => {
      const held = await db.query(`SELECT FROM ${this.#boxes} WHERE ${BOX} AND owner = $3`, [...key, digest(owner)]);
      if (held.rowCount === 0) return { acked: false };
      await db.query(`DELETE FROM ${this.#messages} WHERE ${BOX} AND seq <= $3::float8`, [...key, upToSeq]);
      await db.query(
        `UPDATE ${this.#boxes} SET ${NO_LEASE} WHERE ${BOX} AND leased_to <= $3::float8`,
        [...key, upToSeq],
      );
      return { acked: true };
    };
    return this.#inBox(scope, handle, consume, { locked: FAULT !== "ack_unlocked" });
  }

  async releaseLease(scope, handle, owner) {
    const values = [...boxKey(scope, handle), digest(owner)];
    await this.#inBox(scope, handle, (db) =>
      db.query(`UPDATE ${this.#boxes} SET ${NO_LEASE} WHERE ${BOX} AND owner = $3`, values));
  }

  async peekCount(scope, handle) {
    const { rows } = await this.#pool.query(
      `SELECT count(*) FROM ${this.#messages} JOIN ${this.#boxes} USING (scope, handle)
       WHERE ${BOX} AND (owner IS NULL OR expires_at <= $3 OR seq > leased_to)`,
      [...boxKey(scope, handle), Date.now()],
    );
    return Number(rows[0].count);
  }

  async drop(scope, handle) {
    const clear = (table) =>
      this.#inBox(scope, handle, (db) => db.query(`DELETE FROM ${table} WHERE ${BOX}`, boxKey(scope, handle)));
    if (FAULT === "split_drop") await clear(this.#messages);
    await clear(this.#boxes);
  }

  async reap(scope, now, { maxAgeMs } = {}) {
    if (maxAgeMs === undefined) return 0;
    const locks = FAULT === "reap_unlocked" ? [] : [`SELECT pg_advisory_xact_lock(${lockId(this.#schema, scope)})`];
    return this.#transaction(locks, async (db) => {
      // A box with a non-finite sentAt has no known age. NaN sorts above every number, so max() covers it.
      const { rows } = await db.query(
        `SELECT handle FROM ${this.#messages} WHERE scope = $1
         GROUP BY handle HAVING max(sent_at) < $2 AND min(sent_at) > '-Infinity'`,
        [digest(scope), now - maxAgeMs],
      );
      if (rows.length === 0) return 0;
      const old = [digest(scope), rows.map((row) => row.handle)];
      await db.query(`UPDATE ${this.#boxes} SET ${NO_LEASE} WHERE scope = $1 AND handle = ANY($2)`, old);
      await db.query(`DELETE FROM ${this.#messages} WHERE scope = $1 AND handle = ANY($2)`, old);
      return rows.length;
    });
  }

  async tombstone(scope, handle) {
    await this.#inBox(scope, handle, (db) =>
      db.query(
        `INSERT INTO ${this.#boxes} (scope, handle, tombstoned) VALUES ($1, $2, true)
         ON CONFLICT (scope, handle) DO UPDATE SET tombstoned = true`,
        boxKey(scope, handle),
      ));
  }
}

// Exports for the checker

export const durable = true;

export async function createMailboxStore({ dir }) {
  const store = new PostgresMailboxStore(schemaOf(dir));
  try {
    await store.open();
  } catch (error) {
    await store.close();
    throw error;
  }
  return store;
}

export const tombstoneRecipient = (store, scope, handle) => store.tombstone(scope, handle);

async function runOnce(sql) {
  const client = new pg.Client({ connectionString: process.env.DATABASE_URL, connectionTimeoutMillis: 10_000 });
  client.on("error", ignore);
  try {
    await client.connect();
    await client.query(sql);
  } finally {
    await client.end();
  }
}

export const destroyMailboxStore = ({ dir }) => runOnce(`DROP SCHEMA IF EXISTS ${schemaOf(dir)} CASCADE`);

async function restart() {
  await promisify(exec)(process.env.RESTART_COMMAND);
  const deadline = Date.now() + 60_000;
  for (;;) {
    try {
      return await runOnce("SELECT 1");
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(50);
    }
  }
}

export const restartServer = process.env.RESTART_COMMAND ? restart : undefined;
