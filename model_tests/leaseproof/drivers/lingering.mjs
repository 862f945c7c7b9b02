// The answer to `lingering`: what would keep this process alive, were it not waiting for requests.

// Node lists every handle that is referenced, even an idle one that keeps nothing alive. So the list counts only if the
// event loop still has work. When it has none, Node emits `beforeExit`.
export async function lingering(requests) {
  // Node opens these streams on first use, so one that the backend printed to would look like a leak.
  for (const stream of [process.stdout, process.stderr]) stream.unref?.();
  const backendListeners = process.rawListeners("beforeExit"); // the backend must not think that it is ending
  process.removeAllListeners("beforeExit");
  requests.unref();
  let timer;
  let onLoopEmpty;
  const active = await new Promise((resolve) => {
    timer = setTimeout(() => resolve(process.getActiveResourcesInfo()), 10).unref();
    onLoopEmpty = () => resolve([]);
    process.once("beforeExit", onLoopEmpty);
  });
  requests.ref();
  clearTimeout(timer);
  process.off("beforeExit", onLoopEmpty);
  for (const listener of backendListeners) process.on("beforeExit", listener);
  return active;
}
