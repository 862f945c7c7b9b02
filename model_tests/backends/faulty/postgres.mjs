// A mailbox on PostgreSQL, with the fault that FAULT names. Each case has a schema of its own.
//
// DATABASE_URL      a throwaway server
// RESTART_COMMAND   optional: a shell command that stops it without warning, and returns once it serves again

import { exec } from "node:child_process";
import { basename } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { newestSentAt } from "../../../docs/examples/mailbox.mjs";
import { accept, chosen, difference, emptyBox, enqueue, Mailbox, pack, unpack } from "./rules.mjs";

const { DATABASE_URL: url, RESTART_COMMAND: restartCommand } = process.env;
if (!url) throw new Error("set DATABASE_URL");

// Strings are stored as JSON text, since PostgreSQL refuses a NUL.
const json = JSON.stringify;
const schemaOf = (dir) => pg.escapeIdentifier(basename(dir));
const ignore = () => {};

class PostgresMailbox extends Mailbox {
  table = "TABLE";

  constructor(dir) {
    super();
    this.schema = schemaOf(dir);
    this.pool = new pg.Pool({ connectionString: url });
    // A lost connection emits "error", which ends the process if nobody listens.
    this.pool.on("error", ignore);
    this.pool.on("connect", (client) => client.on("error", ignore));
  }

  async open() {
    await this.pool.query(`${this.schemaLock()};
      CREATE SCHEMA IF NOT EXISTS ${this.schema};
      CREATE ${this.table} IF NOT EXISTS ${this.schema}.boxes (
        scope text, handle text, high bigint NOT NULL, lease text NOT NULL, PRIMARY KEY (scope, handle));
      CREATE ${this.table} IF NOT EXISTS ${this.schema}.messages (
        scope text, handle text, seq bigint, body text NOT NULL, PRIMARY KEY (scope, handle, seq))`);
    return this;
  }

  async close() {
    if (!this.pool.ending) await this.pool.end();
  }

  lock(names, mode = "") {
    return `SELECT pg_advisory_xact_lock${mode}(hashtextextended(${pg.escapeLiteral(json([this.schema, ...names]))}, 0))`;
  }

  schemaLock() {
    return this.lock([]);
  }

  editBox(scope, handle, edit) {
    return this.transaction((db) => this.editBoxOn(db, scope, handle, edit));
  }

  async editBoxOn(db, scope, handle, edit) {
    await db.query(`${this.lock([scope], "_shared")}; ${this.lock([scope, handle])}`);
    return this.edit(db, json(scope), [json(handle)], ([box]) => edit(box));
  }

  editScope(scope, edit) {
    return this.transaction(async (db) => {
      await this.lockScope(db, scope);
      const { rows } = await db.query(`SELECT handle FROM ${this.schema}.boxes WHERE scope = $1`, [json(scope)]);
      return this.edit(db, json(scope), rows.map((row) => row.handle), edit);
    });
  }

  lockScope(db, scope) {
    return db.query(this.lock([scope]));
  }

  async edit(db, scope, handles, edit) {
    const before = [];
    for (const handle of handles) before.push(await this.load(db, [scope, handle]));
    const after = before.map((box) => ({ ...box }));
    const result = edit(after);
    for (const [i, handle] of handles.entries()) await this.save(db, [scope, handle], before[i], after[i]);
    return result;
  }

  async load(db, key) {
    const { rows: [row] } = await db.query(
      `SELECT high, lease,
         ARRAY(SELECT body FROM ${this.schema}.messages WHERE scope = $1 AND handle = $2 ORDER BY seq) AS bodies
       FROM ${this.schema}.boxes WHERE scope = $1 AND handle = $2`,
      key,
    );
    if (!row) return emptyBox();
    const messages = row.bodies.map((body) => unpack(JSON.parse(body)));
    return { high: Number(row.high), lease: JSON.parse(row.lease), messages };
  }

  async save(db, key, before, after) {
    const change = difference(before, after);
    if (!change) return;
    await db.query(
      `WITH removed AS (DELETE FROM ${this.schema}.messages WHERE scope = $1 AND handle = $2 AND seq <= $5),
         added AS (INSERT INTO ${this.schema}.messages SELECT $1, $2, * FROM unnest($6::bigint[], $7::text[]))
       INSERT INTO ${this.schema}.boxes VALUES ($1, $2, $3, $4)
       ON CONFLICT (scope, handle) DO UPDATE SET high = $3, lease = $4`,
      [
        ...key, change.high, json(change.lease), before.messages[change.removed - 1]?.seq ?? 0,
        change.added.map(({ seq }) => seq), change.added.map((message) => json(pack(message))),
      ],
    );
  }

  async transaction(work) {
    return this.transactionOn(await this.pool.connect(), work);
  }

  async transactionOn(db, work) {
    try {
      await this.begin(db);
      const result = await work(db);
      await this.commit(db);
      db.release();
      return result;
    } catch (error) {
      // Discarding the connection rolls back. No retry: a COMMIT whose reply was lost may have taken effect.
      db.release(true);
      throw error;
    }
  }

  begin(db) {
    return db.query("BEGIN ISOLATION LEVEL READ COMMITTED");
  }

  commit(db) {
    return db.query("COMMIT");
  }
}

const FAULTS = {
  // Overlap.

  "result-kept-on-the-instance": class extends PostgresMailbox {
    async append(scope, handle, msg) {
      const message = accept(msg);
      await this.editBox(scope, handle, (box) => (this.lastSeq = enqueue(box, message)));
      return this.lastSeq;
    }
  },

  "second-pool-client": class extends PostgresMailbox {
    load(db, key) {
      return super.load(this.pool, key);
    }
  },

  // Turns.

  "count-cached-until-own-write": class extends PostgresMailbox {
    counts = new Map();

    // Only a box with no lease is cached, since a lease can lapse with no write.
    async peekCount(scope, handle) {
      const key = json([scope, handle]);
      if (this.counts.has(key)) return this.counts.get(key);
      const count = await this.editBox(scope, handle, ({ lease, messages }) => {
        if (lease) return undefined;
        this.counts.set(key, messages.length);
        return messages.length;
      });
      return count ?? super.peekCount(scope, handle);
    }

    save(db, key, before, after) {
      if (difference(before, after)) this.counts.clear();
      return super.save(db, key, before, after);
    }
  },

  // Races.

  "create-without-a-lock": class extends PostgresMailbox {
    schemaLock() {
      return "";
    }
  },

  "reap-locks-in-the-other-order": class extends PostgresMailbox {
    async lockScope(db, scope) {
      await db.query(`SELECT FROM ${this.schema}.messages WHERE scope = $1 FOR UPDATE`, [json(scope)]);
      await super.lockScope(db, scope);
    }
  },

  "reap-lists-then-clears": class extends PostgresMailbox {
    // Each box is cleared in a transaction of its own, with no second look at its age.
    async reap(scope, now, { maxAgeMs } = {}) {
      const { rows } = await this.pool.query(`SELECT handle FROM ${this.schema}.boxes WHERE scope = $1`, [json(scope)]);
      const isOld = ({ messages }) => now - (newestSentAt(messages) ?? Infinity) > maxAgeMs;
      const clear = (box) => Object.assign(box, { messages: [], lease: null });
      const handles = rows.map((row) => JSON.parse(row.handle)).sort();
      const old = [];
      for (const handle of handles) if (await this.editBox(scope, handle, isOld)) old.push(handle);
      if (old.length === 0) return 0;
      // The first is looked at again, so only a second old box shows the bug.
      const first = await this.editBox(scope, old[0], (box) => isOld(box) && Boolean(clear(box)));
      for (const handle of old.slice(1)) await this.editBox(scope, handle, clear);
      return Number(first) + old.length - 1;
    }
  },

  // Kills.

  "takeover-in-two-steps": class extends PostgresMailbox {
    // It takes the expired batch out, and puts it back in a second transaction.
    crossProcessSafe = false;

    async claimLease(scope, handle, owner, ttlMs, now = Date.now()) {
      const taken = await this.editBox(scope, handle, (box) => {
        const isTakeover = box.lease && box.lease.owner !== owner && now >= box.lease.expiresAt;
        if (!isTakeover) return [];
        const { messages } = box;
        box.messages = [];
        return messages;
      });
      if (taken.length > 0) await this.editBox(scope, handle, (box) => (box.messages = [...box.messages, ...taken]));
      return super.claimLease(scope, handle, owner, ttlMs, now);
    }
  },

  // Errors from the server.

  "pooled-inside-a-failed-transaction": class extends PostgresMailbox {
    async transactionOn(db, work) {
      let isLost = false;
      try {
        await this.begin(db);
        const result = await work(db);
        await this.commit(db);
        return result;
      } catch (error) {
        isLost = !(error instanceof pg.DatabaseError);
        throw error;
      } finally {
        db.release(isLost);
      }
    }
  },

  "deadlock-retries-one-statement": class extends PostgresMailbox {
    // The error has undone the whole transaction, and a COMMIT after it only rolls back.
    save(db, key, before, after) {
      const again = () => super.save(db, key, before, after).catch(ignore);
      return super.save(db, key, before, after).catch((error) => (error.code === "40P01" ? again() : Promise.reject(error)));
    }
  },

  "lock-timeout-taken-for-a-rival": class extends PostgresMailbox {
    claimLease(...args) {
      return super.claimLease(...args).catch((error) => (error.code === "55P03" ? null : Promise.reject(error)));
    }
  },

  // Connections.

  "dropped-connection-retried": class extends PostgresMailbox {
    transaction(work) {
      return super.transaction(work).catch((error) => {
        if (error instanceof pg.DatabaseError) throw error;
        return super.transaction(work);
      });
    }
  },

  "failed-commit-ignored": class extends PostgresMailbox {
    commit(db) {
      return super.commit(db).catch(ignore);
    }
  },

  "hangs-after-a-lost-connection": class extends PostgresMailbox {
    // It waits for an event that the pool sends only when somebody else connects.
    commit(db) {
      return super.commit(db).catch((error) => new Promise((_, reject) => this.pool.once("connect", () => reject(error))));
    }
  },

  "no-pool-error-listener": class extends PostgresMailbox {
    open() {
      this.pool.off("error", ignore);
      return super.open();
    }
  },

  "failed-peek-counts-zero": class extends PostgresMailbox {
    peekCount(scope, handle) {
      return super.peekCount(scope, handle).catch(() => 0);
    }
  },

  // Restarts.

  "unlogged-tables": class extends PostgresMailbox {
    table = "UNLOGGED TABLE";
  },

  "asynchronous-commit": class extends PostgresMailbox {
    async begin(db) {
      await super.begin(db);
      await db.query("SET LOCAL synchronous_commit = off");
    }
  },

  "never-reconnects": class extends PostgresMailbox {
    // The pool is shut when an idle connection fails, and nothing opens another.
    open() {
      this.pool.on("error", () => this.close());
      return super.open();
    }
  },

  // Leaks.

  "refusal-leaks-a-client": class extends PostgresMailbox {
    async append(scope, handle, msg) {
      const db = await this.pool.connect();
      const message = accept(msg);
      return this.transactionOn(db, () => this.editBoxOn(db, scope, handle, (box) => enqueue(box, message)));
    }
  },
};

const Store = chosen(PostgresMailbox, FAULTS);

export const durable = true;
export const createMailboxStore = ({ dir }) => new Store(dir).open();
export const restartServer = restartCommand ? async () => void (await promisify(exec)(restartCommand)) : undefined;

export async function destroyMailboxStore({ dir }) {
  const client = new pg.Client({ connectionString: url });
  client.on("error", ignore);
  try {
    await client.connect();
    await client.query(`DROP SCHEMA IF EXISTS ${schemaOf(dir)} CASCADE`);
  } finally {
    await client.end();
  }
}
