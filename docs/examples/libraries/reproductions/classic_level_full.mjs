// After one put has failed, later ones resolve and are gone at the next open. Run it in an empty folder.
import { execFileSync } from "node:child_process";
import { ClassicLevel } from "classic-level";

// The limit on a file's size stands in for a disk that is full for a moment.
const limit = (bytes) => execFileSync("prlimit", [`--pid=${process.pid}`, `--fsize=${bytes}:`]);

const db = new ClassicLevel("store");
await db.open();
limit(500);
await db.put("refused", "x".repeat(1000), { sync: true }).catch(() => {});
limit("unlimited");
await db.put("accepted", "value", { sync: true });
await db.close();
await db.open();
console.log("after reopening:", await db.get("accepted"));
