// The answer to `describe`: the target's names, what kind of thing each is, and where it was defined.

import { fileURLToPath } from "node:url";

function kind({ get, value }) {
  if (get) return "getter";
  if (typeof value === "boolean") return String(value);
  if (value === undefined) return "none";
  return typeof value;
}

// The kind of each of a store's members, inherited ones included.
function members(store) {
  if (store === null || store === Object.prototype) return {};
  const own = Object.entries(Object.getOwnPropertyDescriptors(store)).map(([name, member]) => [name, kind(member)]);
  return { ...members(Object.getPrototypeOf(store)), ...Object.fromEntries(own) };
}

// The file that defines each function. Only the inspector knows that. This session opens no port.
async function files(functions) {
  if (!process.features.inspector) return new Map();
  const { Session } = await import("node:inspector");
  const session = new Session();
  const urls = new Map();
  // Within one thread, the inspector answers before `post` returns.
  const ask = (method, parameters) => {
    let answer;
    session.post(method, parameters, (_, result) => (answer = result));
    return answer;
  };
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => urls.set(params.scriptId, params.url));
  ask("Debugger.enable");
  const found = functions.map((each) => {
    globalThis.leaseproofSubject = each; // the inspector can reach a value only through an expression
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
  const storeClass = store?.constructor === Object ? undefined : store?.constructor;
  const places = await files([...Object.values(exports), storeClass].filter((each) => typeof each === "function"));
  const file = (value) => (typeof value === "function" ? (places.get(value) ?? "") : null);
  const named = Object.entries(exports).map(([name, value]) => [name, { kind: kind({ value }), file: file(value) }]);
  return {
    language: "javascript",
    isModule: true,
    exports: Object.fromEntries(named),
    store: store && { name: String(storeClass?.name ?? ""), file: file(storeClass), members: members(store) },
  };
}
