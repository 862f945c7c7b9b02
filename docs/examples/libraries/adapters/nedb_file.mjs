import Datastore from "@seald-io/nedb";

export const durable = true;
export const unsupported = ["setAndRollBack"];

export async function createStore({ dir }) {
  // In files this small, one torn line would pass the default of 10%, at which NeDB refuses to start.
  const db = new Datastore({ filename: `${dir}/store.db`, corruptAlertThreshold: 1 });
  await db.loadDatabaseAsync();
  return {
    get: async (_id) => (await db.findOneAsync({ _id }))?.value ?? null,
    delete: async (_id) => void (await db.removeAsync({ _id }, {})),
    set: async (_id, value) => void (await db.updateAsync({ _id }, { _id, value }, { upsert: true })),
  };
}
