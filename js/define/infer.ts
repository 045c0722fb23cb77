// From a schema to the types of its values.

import type { StandardSchemaV1 } from "@standard-schema/spec";

/** Plain JSON Schema, 2020-12 or draft-07. Written as a literal, it gives its values a type. */
export type JsonSchema = object;

/** Plain JSON Schema, or any Standard Schema: Zod 4, Zod 3, Valibot, ArkType. */
export type Schema = StandardSchemaV1 | JsonSchema;

/** A value once the schema has parsed it: transformed, and with its defaults. */
export type Parsed<S, Absent = unknown> = [S] extends [undefined]
  ? Absent
  : S extends StandardSchemaV1
    ? StandardSchemaV1.InferOutput<S>
    : FromJsonSchema<S, S, "default">;

/** A value that the schema would take. */
export type Unparsed<S, Absent = unknown> = [S] extends [undefined]
  ? Absent
  : S extends StandardSchemaV1
    ? StandardSchemaV1.InferInput<S>
    : FromJsonSchema<S, S, never>;

/**
 * `Filled` is `"default"` where a property that has one is certain to be there. An object has only the keys that its
 * schema lists unless it says that there may be others, so that a misspelt key doesn't compile.
 */
type FromJsonSchema<S, Root, Filled extends string> = S extends false
  ? never
  : S extends { readonly $ref: infer Pointer }
    ? FromJsonSchema<Referent<Pointer, Root>, Root, Filled>
    : S extends { readonly const: infer Value }
      ? Value
      : S extends { readonly enum: readonly (infer Value)[] }
        ? Value
        : OfType<S, Root, Filled> & OfBranches<S, Root, Filled>;

type Referent<Pointer, Root> = Pointer extends "#"
  ? Root
  : Pointer extends `#/${infer Folder}/${infer Name}`
    ? Root extends Record<Folder, Record<Name, infer Target>>
      ? Target
      : unknown
    : unknown;

type OfBranches<S, Root, Filled extends string> = S extends
  | { readonly anyOf: readonly (infer Branch)[] }
  | { readonly oneOf: readonly (infer Branch)[] }
  ? FromJsonSchema<Branch, Root, Filled>
  : S extends { readonly allOf: infer Parts }
    ? OfAll<Parts, Root, Filled>
    : unknown;

type OfAll<Parts, Root, Filled extends string> = Parts extends readonly [infer First, ...infer Rest]
  ? FromJsonSchema<First, Root, Filled> & OfAll<Rest, Root, Filled>
  : unknown;

type OfType<S, Root, Filled extends string> = S extends { readonly type: infer Type }
  ? Named<Type extends readonly (infer Each)[] ? Each : Type, S, Root, Filled>
  : Named<string, S, Root, Filled>;

type Named<Type, S, Root, Filled extends string> = Type extends "string"
  ? string
  : Type extends "number" | "integer"
    ? number
    : Type extends "boolean"
      ? boolean
      : Type extends "null"
        ? null
        : Type extends "array"
          ? OfItems<S, Root, Filled>
          : S extends { readonly properties: infer Properties }
            ? OfProperties<S, Properties, Root, Filled>
            : Type extends "object"
              ? S extends { readonly anyOf: unknown } | { readonly oneOf: unknown } | { readonly allOf: unknown }
                ? unknown
                : Record<string, OfOthers<S, Root, Filled>>
              : unknown;

type OfItems<S, Root, Filled extends string> = S extends
  | { readonly prefixItems: infer Items extends readonly unknown[] }
  | { readonly items: infer Items extends readonly unknown[] }
  ? { -readonly [Index in keyof Items]: FromJsonSchema<Items[Index], Root, Filled> }
  : S extends { readonly items: infer Item }
    ? FromJsonSchema<Item, Root, Filled>[]
    : unknown[];

type OfOthers<S, Root, Filled extends string> = S extends { readonly additionalProperties: infer Other }
  ? FromJsonSchema<Other, Root, Filled>
  : unknown;

type Present<S, Properties, Filled extends string> =
  | (S extends { readonly required: readonly (infer Key)[] } ? (string extends Key ? never : Key) : never)
  | { [Key in keyof Properties]: keyof Properties[Key] & Filled extends never ? never : Key }[keyof Properties];

type OfProperties<S, Properties, Root, Filled extends string> = Flat<
  {
    -readonly [Key in keyof Properties & Present<S, Properties, Filled>]: FromJsonSchema<Properties[Key], Root, Filled>;
  } & {
    -readonly [Key in Exclude<keyof Properties, Present<S, Properties, Filled>>]?: FromJsonSchema<
      Properties[Key],
      Root,
      Filled
    >;
  } & (S extends { readonly additionalProperties: true | object } ? Record<string, unknown> : unknown)
>;

type Flat<T> = { [Key in keyof T]: T[Key] } & {};
