// A setItem that starts during an earlier one's write resolves, but is never written. Run it in an empty folder.
import { setImmediate } from "node:timers/promises";
import storage from "node-persist";

await storage.init({ dir: "store" });
const first = storage.setItem("key", "old");
await setImmediate();
await Promise.all([first, storage.setItem("key", "new")]);
console.log("after both resolved:", await storage.getItem("key"));
