// What a module took from its surroundings while it loaded. A snapshot would give every call the same.

export const loading = {
  /** Until the snapshot is taken. */
  isUnderWay: true,
  drewRandomness: false,
  /** The names that it looked for in `process.env`. */
  variables: new Set<string>(),
  listedVariables: false,
};
