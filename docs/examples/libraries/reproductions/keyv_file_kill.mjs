// A kill during one set loses a key that was saved long before. Run it in an empty folder.
import { fork } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { KeyvFile } from "keyv-file";

const open = () => new KeyvFile({ filename: "store.json" });

if (process.send) {
  await open().set("other", "x".repeat(50e6)); // large, to leave time for the kill
} else {
  await open().set("saved", "long ago");
  const { size } = statSync("store.json");
  const child = fork(process.argv[1]);
  while (statSync("store.json").size === size);
  child.kill("SIGKILL");
  await once(child, "exit");
  console.log("after the kill:", await open().get("saved"));
}
