import { ClassicLevel } from "classic-level";

export const powerSafe = true;
export const durable = true;
export const unsupported = ["setAndRollBack"];

export async function createStore({ dir }) {
  const db = new ClassicLevel(dir);
  await db.open();
  return {
    get: async (key) => (await db.get(key)) ?? null,
    delete: (key) => db.del(key, { sync: true }),
    set: (key, value) => db.put(key, value, { sync: true }),
    close: () => db.close(),
  };
}
