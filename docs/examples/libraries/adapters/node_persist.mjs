import persist from "node-persist";

export const durable = true;
export const unsupported = ["setAndRollBack"];

export async function createStore({ dir }) {
  const storage = persist.create({ dir, writeQueueIntervalMs: 10 }); // the default of 1 s only slows the search
  await storage.init();
  return {
    get: async (key) => (await storage.getItem(key)) ?? null,
    delete: async (key) => void (await storage.removeItem(key)),
    set: async (key, value) => void (await storage.setItem(key, value)),
    close() {
      storage.stopWriteQueueInterval();
      storage.stopExpiredKeysInterval();
    },
  };
}
