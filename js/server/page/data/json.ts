// JSON values that keep every digit of their numbers, and their leaves.

interface RawNumber {
  readonly rawJSON: string;
}

declare global {
  interface JSON {
    parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): unknown;
    rawJSON(text: string): RawNumber;
    isRawJSON(value: unknown): value is RawNumber;
  }
}

export type Leaf = readonly [path: string, value: unknown];

/** `JSON.stringify` writes its numbers as they were. */
export function parseExactly(text: string): unknown {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

export const isBranch = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !JSON.isRawJSON(value);

export const isRecord = (value: unknown): value is Record<string, unknown> => isBranch(value) && !Array.isArray(value);

/** What JavaScript makes of a number, if that is another number. */
export function roundedOf(value: unknown): string | undefined {
  if (typeof value !== "number" && !JSON.isRawJSON(value)) return undefined;
  const written = JSON.stringify(value);
  const read = Number.isInteger(Number(written)) ? BigInt(Number(written)).toString() : String(Number(written));
  const significant = (number: string): string => number.replace(/e.*|\D/gi, "").replace(/^0+|(?<!0)0+$/g, "");
  return significant(read) === significant(written) ? undefined : read;
}

/** A key that could pass for a path is quoted. */
function pathTo(parent: string, key: string): string {
  if (!/^[\p{L}_$][\p{L}\p{N}_$-]*$/u.test(key)) return `${parent}[${JSON.stringify(key)}]`;
  return parent ? `${parent}.${key}` : key;
}

/** In order, and only as many as are asked for. An empty array is a leaf too, and so is an empty object within. */
export function* leavesOf(value: unknown, path = ""): Generator<Leaf> {
  if (Array.isArray(value) && value.length > 0) {
    for (const [index, item] of value.entries()) yield* leavesOf(item, `${path}[${index}]`);
  } else if (isRecord(value) && (!path || Object.keys(value).length > 0)) {
    for (const key of Object.keys(value)) yield* leavesOf(value[key], pathTo(path, key));
  } else yield [path, value];
}

export interface Change {
  readonly path: string;
  /** `undefined` where there is no value. */
  readonly before: unknown;
  readonly after: unknown;
}

export function changesOf(before: unknown, after: unknown): Change[] {
  const [old, now] = [new Map(leavesOf(before)), new Map(leavesOf(after))];
  return [...new Set([...now.keys(), ...old.keys()])]
    .map((path) => ({ path, before: old.get(path), after: now.get(path) }))
    .filter(({ before, after }) => JSON.stringify(before) !== JSON.stringify(after));
}
