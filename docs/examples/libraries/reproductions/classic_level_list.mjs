// One error while the folder is listed at an open loses a synchronous write. Run it in an empty folder, with strace.
import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { ClassicLevel } from "classic-level";

const folder = resolve("store");
const db = new ClassicLevel(folder);
await db.open();
if (process.argv[2] === "only-open") {
  await db.close();
} else {
  await db.put("saved", "value", { sync: true });
  await db.close();
  // Another process opens and closes the database. Its first listing of the folder fails, and it reports no error.
  const failOnce = ["-f", "-o", "/dev/null", "-P", folder, "-e", "inject=getdents64:error=EIO:when=1"];
  execFileSync("strace", [...failOnce, process.execPath, process.argv[1], "only-open"]);
  await db.open();
  console.log("after the failed listing:", await db.get("saved"));
}
