// A set that starts during an earlier set's write resolves, but is never written. Run it in an empty folder.
import { existsSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { KeyvFile } from "keyv-file";

const open = () => new KeyvFile({ filename: "store.json" });

const store = open();
const first = store.set("A", 1);
while (!existsSync("store.json")) await setImmediate();
await Promise.all([first, store.set("B", 2)]);
process.on("exit", () => console.log("B on disk at exit:", open().getSync("B")));
