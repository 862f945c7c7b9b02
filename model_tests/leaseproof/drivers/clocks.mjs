// A clock that a trace advances by hand, and a test of a backend's real clock. The twin of clocks.py.

import { setTimeout as sleep } from "node:timers/promises";

import { blameBackend } from "./boundary.mjs";

// How long after it is due a real timer may still fire.
export const TIMER_TIMEOUT_MS = 5000;

// Its functions do not use `this`, so a backend may take them off the object.
export function virtualClock(now = 0) {
  const timers = new Map();
  let nextHandle = 0; // starts at 0, to catch a backend that tests a handle for truth

  function earliestDueBy(time) {
    let earliest;
    for (const timer of timers.values()) {
      if (timer.due <= time && (earliest === undefined || timer.due < earliest.due)) earliest = timer;
    }
    return earliest;
  }

  return {
    now: () => now,
    setTimeout(fn, ms) {
      const delay = blameBackend(() => Math.ceil(ms)) || 0; // NaN counts as 0, as it does for a real timer
      const handle = nextHandle++;
      timers.set(handle, { handle, fn, due: now + Math.max(delay, 0) });
      return handle;
    },
    clearTimeout(handle) {
      timers.delete(handle);
    },
    // The handles of the timers that have neither fired nor been cleared.
    pending: () => new Set(timers.keys()),
    // Fires each timer at its own time.
    advance(ms) {
      const end = now + ms;
      for (let timer = earliestDueBy(end); timer; timer = earliestDueBy(end)) {
        timers.delete(timer.handle);
        now = timer.due;
        blameBackend(() => timer.fn());
      }
      now = end;
    },
  };
}

// Counts its own short sleeps, so time in which this process could not run is not held against the backend.
export async function waitUntil(hasHappened, timeoutMs) {
  for (let slept = 0; slept < timeoutMs && !hasHappened(); slept += 10) await sleep(10);
}

// Whether this is within a minute of the present, in milliseconds since 1970.
export const isWallTime = (ms) => Math.abs(blameBackend(() => ms - Date.now())) < 60_000;

// Sets two timers and clears the earlier one.
export async function tryRealClock(clock) {
  const began = performance.now();
  let keptTimerRanAfterMs;
  let clearedTimerRan = false;
  blameBackend(() => {
    clock.clearTimeout(clock.setTimeout(() => (clearedTimerRan = true), 200));
    clock.setTimeout(() => (keptTimerRanAfterMs = performance.now() - began), 250);
  });
  await waitUntil(() => keptTimerRanAfterMs !== undefined, TIMER_TIMEOUT_MS);
  const now = blameBackend(() => clock.now());
  return { nowIsWallTime: isWallTime(now), timerRan: keptTimerRanAfterMs > 200, clearedTimerRan };
}
