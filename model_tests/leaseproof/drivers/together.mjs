// Makes calls that overlap on one instance. The twin of together.py.
//
// A call's `overlap` says when it starts. With "return", that is as soon as any running call has returned. With a
// number, it is that many turns after the previous call began. A turn is one step of any promise chain, so the moment
// does not depend on how long I/O takes.

import { promiseHooks } from "node:v8";

export async function together(calls, perform, reply) {
  let turns = 0;
  let alarm; // the turn that the next call is waiting for, and the function that lets it start
  const stopCounting = promiseHooks.onBefore(() => {
    turns += 1;
    if (turns === alarm?.turn) alarm.ring();
  });
  const afterTurns = (count) =>
    new Promise((ring) => {
      alarm = { turn: turns + count, ring };
    });

  const running = new Set();
  let previous;
  for (const [index, call] of calls.entries()) {
    if (call.overlap === "return" && running.size > 0) await Promise.race(running);
    else if (call.overlap && previous) await Promise.race([previous, afterTurns(call.overlap)]);
    const current = perform(call).then((outcome) => {
      running.delete(current);
      reply({ index, turns, ...outcome });
    });
    running.add(current);
    previous = current;
  }
  await Promise.all(running);
  stopCounting();
}
