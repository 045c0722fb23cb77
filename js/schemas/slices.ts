// A library that finds millions of issues fills the heap. The core counts them by the exported schema, but can't see a
// refinement's. So a very large input is first validated in slices, to count those.

import { pathOf } from "../define/placement.js";
import { MAX_ISSUES, type Validator } from "./validator.js";

/** How many values an input may have and be validated only whole. */
const MAX_WHOLE = 200_000;
/** About how many values a slice has. */
const SLICE = 50_000;
/** One value may have many issues, so the first slice is small, and each is twice the last. */
const FIRST_SLICE = 2000;
/** An array or object with no more entries than this may be a tuple or a struct, so each slice has all of them. */
const FEW_ENTRIES = 100;
/** An entry with no more values than this, such as a union's tag, is in each of those slices as it is. */
const SMALL = 64;
/** What a slice lacks may cause this many issues, which say nothing of the whole. */
const FEW_ISSUES = 1000;

type Container = unknown[] | Record<string, unknown>;

/** Validates JSON that was parsed from `chars` of text, unless its slices have too many issues between them. */
export function validateInSlices(validate: Validator, input: unknown, chars: number): ReturnType<Validator> {
  const needsCounting = chars > MAX_WHOLE && sizeOf(input, MAX_WHOLE) > MAX_WHOLE && !validate.isFullyExported?.();
  return needsCounting ? validateLarge(validate, input) : validate(input);
}

async function validateLarge(validate: Validator, input: unknown): Promise<Awaited<ReturnType<Validator>>> {
  let count = 0;
  for (const slice of slicesOf(input)) {
    // The app's code may change a slice, or throw because it is not the whole. The whole decides.
    const { issues = [] } = await (async () => validate(structuredClone(slice)))().catch(issuesOfThrown);
    if (issues.length > FEW_ISSUES) count += issues.length;
    // Those at either end may be about what the slice lacks.
    const middle = issues[issues.length >> 1];
    if (middle && count >= MAX_ISSUES) {
      const place = pathOf(middle).filter((step) => typeof step === "string");
      const example = [place.join(".").slice(0, 100), middle.message].filter(Boolean).join(": ");
      return {
        issues: [{ message: `${MAX_ISSUES} or more values are not valid${example && `, such as ${example}`}` }],
      };
    }
  }
  return validate(input);
}

/** Zod overflows the stack when it has some 100,000 issues to pass on. */
function issuesOfThrown(thrown: unknown): { issues: { message: string }[] } {
  const hasOverflowed = thrown instanceof RangeError && thrown.message.includes("call stack");
  return { issues: hasOverflowed ? Array(MAX_ISSUES).fill({ message: "" }) : [] };
}

function isContainer(value: unknown): value is Container {
  return typeof value === "object" && value !== null && !(value instanceof Date);
}

/** How many values it has. Counting stops past `most`. */
function sizeOf(value: unknown, most: number): number {
  let size = 1;
  if (!isContainer(value)) return size;
  for (const inner of Array.isArray(value) ? value : Object.values(value)) {
    size += sizeOf(inner, most - size);
    if (size > most) break;
  }
  return size;
}

/** Values of the same form, which between them hold all that it does. */
function* slicesOf(value: unknown): Generator<unknown> {
  if (!isContainer(value) || sizeOf(value, SLICE) <= SLICE) return yield value;
  const keys = Array.isArray(value) ? undefined : Object.keys(value);
  const values = Array.isArray(value) ? value : Object.values(value);
  // Entries that are left out of a struct or a tuple become null, which is one issue whatever was expected.
  const stubs =
    values.length > FEW_ENTRIES ? undefined : values.map((inner) => (sizeOf(inner, SMALL) > SMALL ? null : inner));
  const build = (batch: number[], valueAt: (position: number) => unknown): Container => {
    const positions = stubs ? [...stubs.keys()] : batch;
    const pick = (at: number): unknown => (stubs && !batch.includes(at) ? stubs[at] : valueAt(at));
    return keys ? Object.fromEntries(positions.map((at) => [keys[at], pick(at)])) : positions.map(pick);
  };
  let [batch, size, most]: [number[], number, number] = [[], 0, FIRST_SLICE];
  for (let position = 0; position < values.length; position++) {
    const added = sizeOf(values[position], SLICE);
    if (added > SLICE) {
      for (const slice of slicesOf(values[position])) yield build([position], () => slice);
      continue;
    }
    batch.push(position);
    size += added;
    if (size < most) continue;
    yield build(batch, (at) => values[at]);
    [batch, size, most] = [[], 0, Math.min(2 * most, SLICE)];
  }
  if (batch.length > 0) yield build(batch, (at) => values[at]);
}
