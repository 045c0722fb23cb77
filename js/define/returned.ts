// From what a handler returns to the type of its call's value.

/** A `Response`, a `Blob` or a stream. By shape, so that these types need neither the DOM's nor Node's. */
export type Body = { arrayBuffer(): Promise<unknown> } | { getReader(): unknown } | { pipe: unknown; read: unknown };

type Read<Value> = Value extends Body ? unknown : Value;

/** What a generator returns wins over what it yields. `AsyncGenerator<T>` says that it returns `any`. */
type Last<Yielded, Returned> = unknown extends Returned
  ? Yielded
  : Returned extends void
    ? [Yielded] extends [never]
      ? undefined
      : Yielded
    : Returned;

type Settled<Value> = Value extends Body
  ? unknown
  : Value extends AsyncGenerator<infer Yielded, infer Returned, never> | Generator<infer Yielded, infer Returned, never>
    ? Read<Awaited<Last<Yielded, Returned>>>
    : Value extends AsyncIterable<infer Yielded>
      ? Read<Yielded>
      : Value;

export type ValueOfReturned<Returned> = 0 extends 1 & Returned ? Returned : Settled<Awaited<Returned>>;

/** What a handler may return where an `output` schema takes `Value`. */
export type Yielding<Value> =
  | Value
  | AsyncIterable<Value>
  // biome-ignore lint/suspicious/noConfusingVoidType: a generator with no `return` has this type
  | Generator<Value, Value | void, undefined>
  | Body;
