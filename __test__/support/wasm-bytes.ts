/** Writes valid components that are costly to compile. They are not tools, which is found out only afterwards. */

type Bytes = Uint8Array | readonly number[];

const join = (...parts: Bytes[]): Buffer => Buffer.concat(parts.map((part) => Buffer.from(part)));
const repeat = (part: Bytes, times: number): Buffer => Buffer.alloc(part.length * times, Buffer.from(part));
const leb = (n: number): number[] => (n < 128 ? [n] : [(n & 127) | 128, ...leb(n >>> 7)]);
const sized = (part: Bytes): Buffer => join(leb(part.length), part);
const section = (id: number, ...parts: Bytes[]): Buffer => join([id], sized(join(...parts)));
const component = (...sections: Bytes[]): Buffer => join([0, 97, 115, 109, 13, 0, 1, 0], ...sections);
const module = (...sections: Bytes[]): Buffer => section(1, [0, 97, 115, 109, 1, 0, 0, 0], ...sections);

/** Functions from i32 to i32, all with the same code. */
function functions(count: number, locals: number, code: Bytes): Buffer {
  const body = sized(join([1], leb(locals), [0x7f], code, [0x20, 0, 0x0b]));
  return component(
    module(
      section(1, [1, 0x60, 1, 0x7f, 1, 0x7f]),
      section(3, leb(count), repeat([0], count)),
      section(10, leb(count), repeat(body, count)),
    ),
  );
}

/** Components that need a feature which the engine lacks. */
export const needing = {
  tag: component(module(section(1, [1, 0x60, 0, 0]), section(13, [1, 0, 0]))),
  tryTable: functions(1, 1, [0x1f, 0x40, 0, 0x0b]),
  legacyTry: functions(1, 1, [0x06, 0x40, 0x19, 0x0b]),
  struct: component(module(section(1, [1, 0x5f, 1, 0x7f, 0]))),
  externref: component(module(section(4, [1, 0x6f, 0, 1]))),
  sharedMemory: component(module(section(5, [1, 3, 1, 1]))),
};

/** `if (x) x = x * x + 1` */
const BRANCH = [0x20, 0, 0x04, 0x40, 0x20, 0, 0x20, 0, 0x6c, 0x41, 1, 0x6a, 0x21, 0, 0x0b];

export const branching = (count: number, branches: number): Buffer => functions(count, 1, repeat(BRANCH, branches));

/** One function whose locals are all set before its branches, and read after them. */
export function manyLocals(locals: number, branches: number): Buffer {
  const each = (code: (local: number) => number[]) => Array.from({ length: locals }, (_, at) => code(at + 1)).flat();
  const set = each((local) => [0x20, 0, 0x20, 0, 0x6c, 0x22, 0, 0x21, ...leb(local)]);
  const read = each((local) => [0x20, 0, 0x20, ...leb(local), 0x73, 0x21, 0]);
  return functions(1, locals, join(set, repeat(BRANCH, branches), read));
}

export const nestedLoops = (depth: number, count = 1): Buffer =>
  functions(count, 1, join(repeat([0x03, 0x40], depth), repeat([...BRANCH, 0x20, 0, 0x0d, 0, 0x0b], depth)));

/** Loops within loops, of which the innermost changes every local. */
export function carriedLocals(depth: number, locals: number): Buffer {
  const change = (local: number) => [0x20, ...leb(local), 0x20, 0, 0x6c, 0x22, 0, 0x21, ...leb(local)];
  const changes = Array.from({ length: locals }, (_, at) => change(at + 1)).flat();
  return functions(1, locals, join(repeat([0x03, 0x40], depth), changes, repeat([0x20, 0, 0x0d, 0, 0x0b], depth)));
}

/** Each component instantiates the one before it twice. */
export function doubling(levels: number): Buffer {
  const level = (at: number) => component(section(6, [1, 4, 2, 1], leb(at)), section(5, [2, 0, 0, 0, 0, 0, 0]));
  const nested = [component(), ...Array.from({ length: levels }, (_, at) => level(at))];
  return component(...nested.map((inner) => section(4, inner)), section(5, [1, 0], leb(levels), [0]));
}

/** Modules of a few bytes, each with data at both ends of 15 MiB of memory. */
export function wideMemories(count: number): Buffer {
  const data = section(11, [2, 0, 0x41, 0, 0x0b, 1, 1, 0, 0x41], leb(15 << 20), [0x0b, 1, 1]);
  return component(repeat(module(section(5, [1, 0], leb(256)), data), count));
}

/** A module that asks to share its code, and has one compact group of imports from a module with a long name. */
export function compactImports(count: number): Buffer {
  const group = join(sized(repeat([97], count)), [0, 0x7e, 0, 0], leb(count), repeat([0], count));
  const [marker, type] = [section(0, sized(Buffer.from("toolbay:shared-code"))), section(1, [1, 0x60, 0, 0])];
  const rest = [section(3, [0]), section(5, [1, 0, 0]), section(7, [0]), section(11, [0])];
  return component(module(marker, type, section(2, [1], group), ...rest));
}

export const emptySections = (count: number): Buffer => component(repeat([0, 0], count));
