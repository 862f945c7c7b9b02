// A mailbox on PostgreSQL. Each write is one transaction under a lock, and nothing is cached, so any number of
// processes can share a schema. It is as durable as the server: leave `fsync` and `synchronous_commit` on.

import pg from "pg";
import { type MailboxPeerMeta, readMailboxPeerMeta } from "./meta.js";

export interface MailboxAppendMessage {
  from?: string;
  content: string;
  sentAt: number;
  hopChain?: string[];
  peerMeta?: MailboxPeerMeta;
}

export interface MailboxLease {
  messages: (MailboxAppendMessage & { seq: number })[];
  maxSeq: number;
}

// Strings are stored as JSON text: raw, PostgreSQL would refuse a NUL, and pg would replace a lone surrogate.
const json = (value: unknown) => JSON.stringify(value);
const lockId = (...names: string[]) => `hashtextextended(${pg.escapeLiteral(json(names))}, 0)`;

const BOX = "scope = $1 AND handle = $2";
const NO_LEASE = "owner = NULL, expires_at = NULL, leased_to = NULL";

export class PostgresMailboxStore {
  readonly crossProcessSafe = true;
  private readonly pool: pg.Pool;
  private readonly schema: string;

  private constructor(url: string, schema: string) {
    this.schema = pg.escapeIdentifier(schema);
    // Without timeouts, a server that goes silent would hang calls for ever.
    this.pool = new pg.Pool({ connectionString: url, connectionTimeoutMillis: 30_000, query_timeout: 30_000 });
    // A lost connection emits "error", which kills the process if nobody listens: on the pool while it is idle, and
    // on the client while it is checked out. The call that was using it still throws.
    this.pool.on("error", () => {});
    this.pool.on("connect", (client) => client.on("error", () => {}));
  }

  static async open(url: string, schema: string): Promise<PostgresMailboxStore> {
    const store = new PostgresMailboxStore(url, schema);
    // One string is one round trip and one transaction. IF NOT EXISTS alone fails when two first opens race.
    await store.pool.query(`
      SELECT pg_advisory_xact_lock(${lockId(store.schema)});
      CREATE SCHEMA IF NOT EXISTS ${store.schema};
      CREATE TABLE IF NOT EXISTS ${store.schema}.boxes (
        scope text, handle text, last_seq bigint NOT NULL, owner text, expires_at float8, leased_to bigint,
        PRIMARY KEY (scope, handle));
      CREATE TABLE IF NOT EXISTS ${store.schema}.messages (
        scope text, handle text, seq bigint, sent_at float8 NOT NULL, body text NOT NULL,
        PRIMARY KEY (scope, handle, seq),
        FOREIGN KEY (scope, handle) REFERENCES ${store.schema}.boxes ON DELETE CASCADE)`);
    return store;
  }

  async append(scope: string, handle: string, msg: MailboxAppendMessage): Promise<number> {
    // Validate and copy before the first await: the caller may change `msg` while we wait.
    const { from, content, sentAt, hopChain } = msg;
    const body = json({ from, content, hopChain, peerMeta: readMailboxPeerMeta(msg.peerMeta) });
    return this.inBox(scope, handle, async (db, box) => {
      // The counter lives on the box, not in max(seq), so that it outlasts ack and reap.
      const { rows } = await db.query(
        `WITH box AS (
           INSERT INTO ${this.schema}.boxes (scope, handle, last_seq) VALUES ($1, $2, 1)
           ON CONFLICT (scope, handle) DO UPDATE SET last_seq = boxes.last_seq + 1 RETURNING last_seq)
         INSERT INTO ${this.schema}.messages SELECT $1, $2, last_seq, $3, $4 FROM box RETURNING seq`,
        [...box, sentAt, body],
      );
      return Number(rows[0].seq); // pg gives a bigint as a string
    });
  }

  claimLease(scope: string, handle: string, owner: string, ttlMs: number, now = Date.now()) {
    return this.inBox<MailboxLease | null>(scope, handle, async (db, box) => {
      const { rows } = await db.query(
        `SELECT seq, sent_at, body FROM ${this.schema}.messages JOIN ${this.schema}.boxes USING (scope, handle)
         WHERE ${BOX} AND (owner IS NULL OR owner = $3 OR expires_at <= $4) ORDER BY seq`,
        [...box, json(owner), now],
      );
      if (rows.length === 0) return null; // empty, or a rival holds a live lease
      const messages = rows.map((row) => ({ seq: Number(row.seq), sentAt: row.sent_at, ...JSON.parse(row.body) }));
      const maxSeq = messages[messages.length - 1].seq;
      await db.query(
        `UPDATE ${this.schema}.boxes SET owner = $3, expires_at = $4, leased_to = $5 WHERE ${BOX}`,
        [...box, json(owner), now + ttlMs, maxSeq],
      );
      return { messages, maxSeq };
    });
  }

  ack(scope: string, handle: string, owner: string, upToSeq: number): Promise<{ acked: boolean }> {
    return this.inBox(scope, handle, async (db, box) => {
      // The fence: an owner whose lease was taken over must not delete its rival's batch.
      const held = await db.query(`SELECT FROM ${this.schema}.boxes WHERE ${BOX} AND owner = $3`, [
        ...box, json(owner),
      ]);
      if (held.rowCount === 0) return { acked: false };
      // A partial ack keeps the lease, since the rest of the batch is still being delivered.
      await db.query(
        `WITH consumed AS (DELETE FROM ${this.schema}.messages WHERE ${BOX} AND seq <= $3::numeric)
         UPDATE ${this.schema}.boxes SET ${NO_LEASE} WHERE ${BOX} AND leased_to <= $3::numeric`,
        [...box, upToSeq],
      );
      return { acked: true };
    });
  }

  async releaseLease(scope: string, handle: string, owner: string): Promise<void> {
    await this.inBox(scope, handle, (db, box) =>
      db.query(`UPDATE ${this.schema}.boxes SET ${NO_LEASE} WHERE ${BOX} AND owner = $3`, [...box, json(owner)]));
  }

  async peekCount(scope: string, handle: string): Promise<number> {
    // One statement reads one snapshot, so it needs no lock.
    const { rows } = await this.pool.query(
      `SELECT count(*) FROM ${this.schema}.messages JOIN ${this.schema}.boxes USING (scope, handle)
       WHERE ${BOX} AND (owner IS NULL OR expires_at <= $3 OR seq > leased_to)`,
      [json(scope), json(handle), Date.now()],
    );
    return Number(rows[0].count);
  }

  async drop(scope: string, handle: string): Promise<void> {
    await this.inBox(scope, handle, (db, box) => db.query(`DELETE FROM ${this.schema}.boxes WHERE ${BOX}`, box));
  }

  async reap(scope: string, now: number, { maxAgeMs }: { maxAgeMs?: number } = {}): Promise<number> {
    if (maxAgeMs === undefined) return 0;
    // Lock the whole scope, so that no fresh message arrives between judging a box and clearing it.
    return this.transaction(`SELECT pg_advisory_xact_lock(${lockId(this.schema, scope)})`, async (db) => {
      // The box's row stays: if seq restarted, a stale ack could delete a new message.
      // A non-finite sentAt means an unknown age, which is never reaped. NaN sorts above every number.
      const { rowCount } = await db.query(
        `WITH aged AS (
           SELECT handle FROM ${this.schema}.messages WHERE scope = $1
           GROUP BY handle HAVING max(sent_at) < $2 AND min(sent_at) > '-Infinity'),
         cleared AS (DELETE FROM ${this.schema}.messages WHERE scope = $1 AND handle IN (SELECT handle FROM aged))
         UPDATE ${this.schema}.boxes SET ${NO_LEASE} WHERE scope = $1 AND handle IN (SELECT handle FROM aged)`,
        [json(scope), now - maxAgeMs],
      );
      return rowCount ?? 0;
    });
  }

  async close(): Promise<void> {
    if (!this.pool.ending) await this.pool.end();
  }

  // Advisory locks, because a box may have no row to lock yet. The shared one on the scope keeps `reap` out.
  private inBox<T>(scope: string, handle: string, work: (db: pg.PoolClient, box: string[]) => Promise<T>) {
    const locks = `SELECT pg_advisory_xact_lock_shared(${lockId(this.schema, scope)});
                   SELECT pg_advisory_xact_lock(${lockId(this.schema, scope, handle)})`;
    return this.transaction(locks, (db) => work(db, [json(scope), json(handle)]));
  }

  // `work` must use `db` alone: asking the pool for a second connection deadlocks once the pool is full.
  private async transaction<T>(locks: string, work: (db: pg.PoolClient) => Promise<T>): Promise<T> {
    const db = await this.pool.connect();
    try {
      // READ COMMITTED, so that `work` sees what the lock's last holder wrote. The timeout frees the locks of a
      // client that vanished without closing its socket.
      await db.query(`BEGIN ISOLATION LEVEL READ COMMITTED;
                      SET LOCAL idle_in_transaction_session_timeout = '10s'; ${locks}`);
      const result = await work(db);
      await db.query("COMMIT");
      db.release();
      return result;
    } catch (error) {
      // Discard the connection, which rolls back. No retry: a COMMIT whose reply was lost may have taken effect.
      db.release(true);
      throw error;
    }
  }
}
