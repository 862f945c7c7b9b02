// A write that is cut short replaces the file with a part of the data, and resolves. Run it in an empty folder.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import writeFileAtomic from "write-file-atomic";

await writeFileAtomic("file", "old");
// The limit on a file's size stands in for a disk that is nearly full, which sends no signal.
process.on("SIGXFSZ", () => {});
execFileSync("prlimit", [`--pid=${process.pid}`, "--fsize=4096:"]);
await writeFileAtomic("file", "x".repeat(100_000));
console.log("resolved, with bytes in the file:", statSync("file").size);
