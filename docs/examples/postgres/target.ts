// What leaseproof loads: DATABASE_URL=postgresql://… leaseproof check target.ts

import { exec } from "node:child_process";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { PostgresMailboxStore } from "./store.js";

const url = process.env.DATABASE_URL ?? "";
if (!url) throw new Error("set DATABASE_URL");

export const durable = true;

// Each case gets a fresh folder, whose name serves as its schema.
export const createMailboxStore = ({ dir }: { dir: string }) => PostgresMailboxStore.open(url, basename(dir));

export const destroyMailboxStore = ({ dir }: { dir: string }) =>
  run(`DROP SCHEMA IF EXISTS ${pg.escapeIdentifier(basename(dir))} CASCADE`);

// Optional: a shell command that stops the server without warning and starts it again. Use a throwaway server.
const command = process.env.RESTART_COMMAND;
export const restartServer = command ? () => restart(command) : undefined;

async function restart(command: string): Promise<void> {
  await promisify(exec)(command);
  // The command may return while the server is still recovering.
  const deadline = Date.now() + 60_000;
  for (;;) {
    try {
      return await run("SELECT 1");
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(50);
    }
  }
}

async function run(sql: string): Promise<void> {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 10_000 });
  client.on("error", () => {}); // the call below throws instead
  try {
    await client.connect();
    await client.query(sql);
  } finally {
    await client.end();
  }
}
