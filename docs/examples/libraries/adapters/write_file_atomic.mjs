import { readFile } from "node:fs/promises";
import writeFileAtomic from "write-file-atomic";

export const durable = true;
export const unsupported = ["setAndRollBack"];

// A file for each key. An empty one stands for no value, so that every change goes through the library.
export const createStore = ({ dir }) => ({
  async get(key) {
    try {
      return (await readFile(`${dir}/${key}`, "utf8")) || null;
    } catch (error) {
      if (error.code === "ENOENT") return null;
      throw error;
    }
  },
  delete: (key) => writeFileAtomic(`${dir}/${key}`, ""),
  set: (key, value) => writeFileAtomic(`${dir}/${key}`, value),
});
