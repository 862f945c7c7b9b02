// The answer to `describe`: the target's names, what kind of thing each is, and where it was defined.

import { fileURLToPath } from "node:url";

function kind({ get, value }) {
  if (get) return "getter";
  return typeof value === "boolean" ? String(value) : value === undefined ? "none" : typeof value;
}

function members(store) {
  if (store === null || store === Object.prototype) return {};
  const own = Object.entries(Object.getOwnPropertyDescriptors(store)).map(([name, member]) => [name, kind(member)]);
  return { ...members(Object.getPrototypeOf(store)), ...Object.fromEntries(own) };
}

// Only the inspector knows where a function is from. This session is within the process, and opens no port.
async function files(functions) {
  if (!process.features.inspector) return new Map();
  const session = new (await import("node:inspector")).Session();
  const urls = new Map();
  const ask = (method, parameters) => {
    let answer;
    session.post(method, parameters, (_, result) => (answer = result));
    return answer;
  };
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => urls.set(params.scriptId, params.url));
  ask("Debugger.enable");
  const found = functions.map((each) => {
    globalThis.leaseproofSubject = each;
    const { objectId } = ask("Runtime.evaluate", { expression: "leaseproofSubject" }).result;
    const { internalProperties = [] } = ask("Runtime.getProperties", { objectId, ownProperties: true });
    const place = internalProperties.find(({ name }) => name === "[[FunctionLocation]]");
    const url = urls.get(place?.value.value.scriptId) ?? "";
    return [each, url.startsWith("file:") ? fileURLToPath(url) : url];
  });
  delete globalThis.leaseproofSubject;
  session.disconnect();
  return new Map(found);
}

export async function describe(exports, store) {
  const maker = store?.constructor === Object ? undefined : store?.constructor;
  const places = await files([...Object.values(exports), maker].filter((each) => typeof each === "function"));
  const file = (value) => (typeof value === "function" ? (places.get(value) ?? "") : null);
  const named = Object.entries(exports).map(([name, value]) => [name, { kind: kind({ value }), file: file(value) }]);
  return {
    language: "javascript",
    isModule: true,
    exports: Object.fromEntries(named),
    store: store && { name: String(maker?.name ?? ""), file: file(maker), members: members(store) },
  };
}
