import { Low } from "lowdb";
import { JSONFile } from "lowdb/node";

export const durable = true;
export const unsupported = ["setAndRollBack"];

export async function createStore({ dir }) {
  const db = new Low(new JSONFile(`${dir}/store.json`), {});
  await db.read();
  return {
    get: async (key) => db.data[key] ?? null,
    delete: (key) => db.update((data) => delete data[key]),
    set: (key, value) => db.update((data) => (data[key] = value)),
  };
}
