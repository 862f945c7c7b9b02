// Two processes that find one stale lock can both get it. Run it in an empty folder.
import { fork } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { lock } from "proper-lockfile";

if (process.send) {
  process.on("message", (file) => lock(file, { realpath: false }).then(() => process.send(1), () => process.send(0)));
} else {
  const rivals = [1, 2, 3, 4].map(() => fork(process.argv[1]));
  let holders = 0;
  for (let round = 0; round < 5000 && holders < 2; round++) {
    fs.mkdirSync(`${round}.lock`); // as a holder that was killed long ago leaves it
    fs.utimesSync(`${round}.lock`, 0, 0);
    const answers = await Promise.all(rivals.map((rival) => (rival.send(`${round}`), once(rival, "message"))));
    holders = answers.filter(([got]) => got).length;
  }
  rivals.forEach((rival) => rival.kill("SIGKILL"));
  console.log("several holders at once:", holders > 1);
}
