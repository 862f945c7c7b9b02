// Turns the arguments of a call in a trace into those that a Node backend gets. The twin of arguments.py.
//
// `added` is an object with every argument that variants have added to an operation, in order. One that the call leaves
// out is undefined.

import { blameBackend, markAsBackends } from "./boundary.mjs";
import { snapshot } from "./values.mjs";

const positionalCount = (signature) => signature.required.length + signature.optional.length;

// Separates the arguments that the contract declares from those that variants have added after them.
export function splitAdded(signature, args) {
  const count = positionalCount(signature) + (signature.keywords.length > 0 ? 1 : 0);
  const added = Object.fromEntries(signature.added.map((name, index) => [name, args[count + index]]));
  return { declared: args.slice(0, count), added };
}

// The added arguments that the call gives, for a function that ends with an object of options.
export function asOptions(added) {
  return Object.fromEntries(Object.entries(added).filter(([, value]) => value !== undefined));
}

// The added arguments, to be passed after a function's own. Those at the end that are left out are not passed.
export function asPositional(added) {
  const values = Object.values(added);
  while (values.length > 0 && values.at(-1) === undefined) values.pop();
  return values;
}

// Calls `owner[op]` as the table of operations describes it. The result may be a promise.
export function callAsDeclared(owner, op, signature, declared, added) {
  const args = [...declared];
  if (signature.keywords.length === 0) {
    args.push(...asPositional(added));
  } else if (asPositional(added).length > 0) {
    const last = positionalCount(signature);
    args[last] = { ...args[last], ...asOptions(added) };
  }

  const callbacks = Object.entries(signature.callbacks);
  const calls = [];
  for (const [name, position] of callbacks) args[position] = recordingCallback(name, args[position], calls);

  const returned = blameBackend(() => owner[op](...args));
  if (callbacks.length === 0) return returned;

  const withCalls = (result) => ({ result: result ?? null, calls });
  const isPromise = blameBackend(() => typeof returned?.then === "function");
  return isPromise ? markAsBackends(Promise.resolve(returned).then(withCalls)) : withCalls(returned);
}

// A function that adds its arguments to `calls`. It gives the answers in turn, and then repeats the last.
function recordingCallback(name, answers, calls) {
  const remaining = [...answers];
  return (...args) => {
    calls.push({ name, args: args.map((arg) => snapshot(arg ?? null)) });
    return remaining.length > 1 ? remaining.shift() : snapshot(remaining[0]);
  };
}
