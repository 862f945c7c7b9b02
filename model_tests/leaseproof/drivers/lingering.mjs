// The answer to `lingering`: what would keep this process alive, were it not waiting for requests.

// Node lists every handle that is referenced, even an idle one that keeps nothing alive. So the list counts only if the
// event loop does not run dry, which `beforeExit` tells.
export async function lingering(requests) {
  // Node makes these on first use, so they would look new beside a real leak.
  for (const stream of [process.stdout, process.stderr]) stream.unref?.();
  const theirListeners = process.rawListeners("beforeExit"); // the backend must not think that it is ending
  process.removeAllListeners("beforeExit");
  requests.unref();
  let timer, onDry;
  const active = await new Promise((resolve) => {
    timer = setTimeout(() => resolve(process.getActiveResourcesInfo()), 10).unref();
    process.once("beforeExit", (onDry = () => resolve([])));
  });
  requests.ref();
  clearTimeout(timer);
  process.off("beforeExit", onDry);
  for (const listener of theirListeners) process.on("beforeExit", listener);
  return active;
}
