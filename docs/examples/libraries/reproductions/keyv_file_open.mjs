// A file that cannot be opened counts as empty, and the next set overwrites it. Run it in an empty folder.
import { execFileSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { KeyvFile } from "keyv-file";

const open = () => new KeyvFile({ filename: "store.json" });

await open().set("saved", "long ago");
execFileSync("prlimit", [`--pid=${process.pid}`, "--nofile=64:"]);
const descriptors = [];
try {
  for (;;) descriptors.push(openSync("store.json"));
} catch {}
const store = open();
descriptors.forEach((descriptor) => closeSync(descriptor));
await store.set("other", 1);
console.log("after running out of descriptors:", await open().get("saved"));
