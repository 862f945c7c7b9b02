// Chooses the bug that a store runs with.

export function chosenFault(faults) {
  const name = process.env.FAULT || undefined;
  if (name !== undefined && !Object.hasOwn(faults, name)) {
    throw new Error(`FAULT=${name} is not a bug of this store. Use one of: ${Object.keys(faults).join(", ")}`);
  }
  return name;
}
