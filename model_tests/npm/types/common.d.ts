export type Awaitable<T> = T | Promise<T>;

/** `dir` is a fresh folder for each case. It names the storage. */
export interface Place {
  dir: string;
}

/** `T`, with the members that `Names` lists made optional. */
export type Without<T, Names> = [Names] extends [never] ? T : Omit<T, Names & keyof T> & Partial<T>;

/** Each of these turns on some faults. */
export interface FaultExports {
  /** A new store on the same `dir` sees the old one's data, after a kill too. */
  durable?: boolean;
  /** Several threads may use one instance. */
  threadSafe?: boolean;
  /** What has returned survives a power cut. */
  powerSafe?: boolean;
  /** Stops the backend's server without warning, starts it, and returns when it answers. */
  restartServer?: (() => unknown) | undefined;
}
