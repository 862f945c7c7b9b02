// Calls that overlap on one instance. The twin of together.py.

import { promiseHooks } from "node:v8";

// A turn is one step of any promise chain, so a stagger does not depend on how long I/O takes.
export async function together(calls, perform, reply) {
  let turns = 0;
  let awaited;
  const stopCounting = promiseHooks.onBefore(() => ++turns === awaited?.turn && awaited.go());
  const running = new Set();
  let last;
  for (const [index, call] of calls.entries()) {
    if (call.overlap === "return" && running.size) await Promise.race(running);
    else if (call.overlap && last) await Promise.race([last, new Promise((go) => (awaited = { turn: turns + call.overlap, go }))]);
    const made = perform(call).then((outcome) => {
      running.delete(made);
      reply({ index, turns, ...outcome });
    });
    running.add((last = made));
  }
  await Promise.all(running);
  stopCounting();
}
