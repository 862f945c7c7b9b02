import fs from "node:fs";
import { lock } from "proper-lockfile";

export const durable = true;
export const crossProcessSafe = true;

const options = { realpath: false, stale: 5000, retries: { retries: 800, factor: 1, minTimeout: 10 } };

export const createCounter = ({ dir }) => ({
  async increment() {
    const file = `${dir}/count`;
    const release = await lock(file, options);
    try {
      const count = fs.existsSync(file) ? Number(fs.readFileSync(file, "utf8")) + 1 : 1;
      fs.writeFileSync(`${file}.${process.pid}`, String(count));
      fs.renameSync(`${file}.${process.pid}`, file);
      return count;
    } finally {
      await release();
    }
  },
});
