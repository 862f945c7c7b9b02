// A kill during a setItem leaves a file that cannot be read. Run it in an empty folder.
import { fork } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import storage from "node-persist";

await storage.init({ dir: "store" });
if (process.send) {
  await storage.setItem("key", "x".repeat(50e6)); // large, to leave time for the kill
} else {
  const { file } = await storage.setItem("key", "old");
  const { size } = statSync(file);
  const child = fork(process.argv[1]);
  while (statSync(file).size === size);
  child.kill("SIGKILL");
  await once(child, "exit");
  console.log("after the kill:", await storage.getItem("key").then(() => "a value", () => "getItem throws"));
}
