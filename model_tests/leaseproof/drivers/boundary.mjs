// Tells an exception of the backend from one of the driver. The twin of boundary.py.
//
// A stack cannot always tell: a native method has no frame, and reading a field of a garbage result fails in a frame of
// ours. So a driver marks the exceptions that it does not answer for, and any other that it throws is its own bug.

const marked = new WeakSet();

const isObject = (value) => Object(value) === value;

// For an error that the backend threw, or that a callback throws because the trace asks it to.
export function markAsBackends(value) {
  if (isObject(value)) marked.add(value);
  return value;
}

export const isMarked = (value) => !isObject(value) || marked.has(value);

// `touch` calls the backend, or relies on the shape of a value that the backend gave.
export function blameBackend(touch) {
  try {
    return touch();
  } catch (error) {
    throw markAsBackends(error);
  }
}

export async function awaitBackend(touch) {
  try {
    return await touch();
  } catch (error) {
    throw markAsBackends(error);
  }
}

// Those that a callback threw or that the driver caught. The backend may catch them too, and pass nothing on.
export const unmarkedErrors = [];

export function keepIfUnmarked(error) {
  if (!isMarked(error)) unmarkedErrors.push(error);
  return error;
}

export const watched = (callback) => (...args) => {
  try {
    return callback(...args);
  } catch (error) {
    throw keepIfUnmarked(error);
  }
};

// A backend that exhausts the stack may happen to do so in a callback, so that never counts.
export function aroseInOurCode(error) {
  if (!(error instanceof Error) || /Maximum call stack/.test(error.message)) return false;
  const frames = String(error.stack).split("\n").filter((line) => /^\s+at .*:\d+:\d+\)?$/.test(line));
  const innermost = frames.find((line) => !/[( ]node:/.test(line)) ?? "";
  const folder = new URL(".", import.meta.url).pathname;
  const name = /([^/]+\.mjs):\d+:\d+\)?$/.exec(innermost)?.[1];
  return [folder, decodeURI(folder)].some((path) => innermost.includes(`${path}${name}:`));
}
