#!/usr/bin/env node

import { constants } from "node:os";

import { run } from "./child.mjs";
import { findCommand, Interrupted } from "./python.mjs";

function dieOf(signal) {
  process.exitCode = 128 + constants.signals[signal]; // for one that Node ignores, such as SIGPIPE
  process.kill(process.pid, signal);
}

// Another run is looking on PATH for the Python command, and this is not it.
if (process.env.LEASEPROOF_PROBE) process.exit(2);

try {
  const { status, signal } = await run([...(await findCommand()), ...process.argv.slice(2)], "inherit");
  if (signal) dieOf(signal);
  else process.exitCode = status;
} catch (error) {
  if (error instanceof Interrupted) {
    dieOf(error.message);
  } else {
    console.error(`error: ${error.message}`);
    process.exitCode = 2; // Node's own 1 would mean "violated"
  }
}
