import { spawn } from "node:child_process";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"];

/** Runs a program to its end. A signal goes to it and not to us, so that it can clean up. `received` tells of one. */
export async function run([program, ...args], stdio) {
  let child, received;
  const forward = (signal) => child.kill((received = signal));
  for (const signal of SIGNALS) process.on(signal, forward);
  try {
    child = spawn(program, args, { stdio });
    return await new Promise((resolve, reject) => {
      child.on("error", reject).on("exit", (status, signal) => resolve({ status, signal, received }));
    });
  } finally {
    for (const signal of SIGNALS) process.off(signal, forward);
  }
}
