// An insert is appended to the torn line of one that failed, and is dropped with it. Run it in an empty folder.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import Datastore from "@seald-io/nedb";

// The limit on a file's size stands in for a disk that is full for a moment.
const limit = (bytes) => execFileSync("prlimit", [`--pid=${process.pid}`, `--fsize=${bytes}:`]);
const open = () => new Datastore({ filename: "store.db", autoload: true });

const db = open();
await db.insertAsync(Array.from({ length: 20 }, () => ({}))); // so that one bad line is under 10%
limit(statSync("store.db").size + 5);
await db.insertAsync({ _id: "refused" }).catch(() => {});
limit("unlimited");
await db.insertAsync({ _id: "accepted" });
console.log("after reopening:", await open().findOneAsync({ _id: "accepted" }));
