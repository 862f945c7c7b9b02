// A getItem during a setItem of the same key reads a part of the file. Run it in an empty folder.
import { statSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import storage from "node-persist";

await storage.init({ dir: "store", writeQueueIntervalMs: 10 });
let answer = "a value";
// The write may end before the read begins, so this tries again.
for (let round = 0; round < 50 && answer === "a value"; round++) {
  const { file } = await storage.setItem(`key ${round}`, "old");
  const { size } = statSync(file);
  const writing = storage.setItem(`key ${round}`, "x".repeat(10e6)); // large, to leave time for the read
  while (statSync(file).size === size) await setImmediate();
  await storage.getItem(`key ${round}`).catch(() => (answer = "getItem throws"));
  await writing;
}
console.log("during the write:", answer);
