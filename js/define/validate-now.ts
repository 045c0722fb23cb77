// Runs a library's validator synchronously. Zod drops the promise of an async refinement, whose rejection
// then ends the process, and Valibot and ArkType take that promise for a pass.

import type { StandardSchemaV1 } from "@standard-schema/spec";

type Part = Record<string, unknown>;
type AppFunction = (...args: unknown[]) => unknown;

interface ZodCore {
  run?(payload: { value: unknown; issues: unknown[] }, mode: { async: true }): { value: unknown; issues: unknown[] };
}

/** Where Zod 3, Zod 4 and Valibot keep the app's own functions. */
const APP_FUNCTIONS = new Set(["refinement", "transform", "check", "requirement", "operation", "getter"]);
const ASYNC = Symbol("async");

/** Gives `"async"` for a schema that would have to be awaited, and leaves no promise of it unhandled. */
export function validateNow(schema: StandardSchemaV1, value: unknown): StandardSchemaV1.Result<unknown> | "async" {
  if (isAsyncArkType(schema)) return "async";
  const watcher = new Watcher();
  try {
    watcher.watch(schema);
    // Zod 4's core hands over a promise that its standard `validate` would drop, but gives its issues no messages.
    const tried = (schema as { _zod?: ZodCore })._zod?.run?.({ value, issues: [] }, { async: true });
    if (tried?.issues?.length === 0) return { value: tried.value };
    const result = tried instanceof Promise ? tried : schema["~standard"].validate(value);
    if (!(result instanceof Promise)) return watcher.metPromise ? "async" : result;
    result.catch(() => {});
    return "async";
  } catch (thrown) {
    if (watcher.metPromise) return "async";
    throw thrown;
  } finally {
    watcher.restore();
  }
}

/** ArkType compiles its functions in, so they can only be looked at. */
function isAsyncArkType(schema: StandardSchemaV1): boolean {
  if (schema["~standard"].vendor !== "arktype") return false;
  const nodes = (schema as { internal?: { references?: { inner?: Part }[] } }).internal?.references ?? [];
  return nodes
    .flatMap(({ inner }) => [inner?.predicate, inner?.morphs].flat())
    .some((step) => typeof step === "function" && step.constructor.name === "AsyncFunction");
}

/** Wraps the app's functions in a schema for one validation, which stops at the first that gives a promise. */
class Watcher {
  metPromise = false;
  readonly #seen = new Set<unknown>();
  readonly #originals: [holder: Part, key: string, original: AppFunction][] = [];

  watch(part: unknown): void {
    if (typeof part !== "object" || part === null || this.#seen.has(part)) return;
    this.#seen.add(part);
    const { _zod, _def } = part as { _zod?: Part; _def?: Part };
    if (typeof _zod?.check === "function") this.#wrap(_zod, "check");
    const definition = (_zod?.def ?? _def) as Part | undefined;
    if (definition) this.watch(typeof definition.shape === "function" ? definition.shape() : definition.shape);
    const holder = definition ?? (part as Part);
    // A default may be any object of the app's.
    if (!definition && ![Object.prototype, Array.prototype].includes(Object.getPrototypeOf(part))) return;
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
      if (typeof value === "function" && APP_FUNCTIONS.has(key)) this.#wrap(holder, key);
      else this.watch(value);
    }
  }

  restore(): void {
    for (const [holder, key, original] of this.#originals.reverse()) Reflect.set(holder, key, original);
  }

  #wrap(holder: Part, key: string): void {
    const original = holder[key] as AppFunction;
    this.#originals.push([holder, key, original]);
    Reflect.set(holder, key, (...args: unknown[]) => {
      const result = this.metPromise ? undefined : original.apply(holder, args);
      if (result instanceof Promise) {
        result.catch(() => {});
        this.metPromise = true;
      }
      if (this.metPromise) throw ASYNC;
      // A lazy schema has only now been made.
      if (key === "getter") this.watch(result);
      return result;
    });
  }
}
