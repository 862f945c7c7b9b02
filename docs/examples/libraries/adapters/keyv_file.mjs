import { KeyvFile } from "keyv-file";

export const durable = true;
export const unsupported = ["setAndRollBack"];

export function createStore({ dir }) {
  const file = new KeyvFile({ filename: `${dir}/store.json`, writeDelay: 1 }); // the default of 100 ms only slows the search
  return {
    set: async (key, value) => void (await file.set(key, value)),
    get: async (key) => (await file.get(key)) ?? null,
    delete: async (key) => void (await file.delete(key)),
  };
}
