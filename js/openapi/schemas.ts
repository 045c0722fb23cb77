// Copies the schemas of one request out of a document, with only the definitions that they need.
// Their dialect, such as `nullable`, is left for the core to read: see `crates/toolbay/src/schema/foreign/`.

import { isObject } from "../define/fields.js";
import type { Json } from "../schemas/extensions.js";
import { objectOf, objectsOf, referent, resolved } from "./document.js";

const BY_NAME = new Set(["properties", "patternProperties", "dependentSchemas"]);
const COMPOSING = ["allOf", "anyOf", "oneOf"];
const NESTING =
  /^(?:items|prefixItems|contains|not|if|then|else|propertyNames|(?:additional|unevaluated)(?:Properties|Items))$/;
/** What only documents a schema, or placed it in its document. */
const DROPPED = /^x-(?!nullable$)|^(?:example|xml|externalDocs|discriminator|definitions|\$(?:defs|id|schema|anchor))$/;
/** YAML's aliases can make a short document into a vast schema. */
const MAX_STEPS = 200_000;
const NONE: ReadonlySet<string> = new Set();

export class RequestSchemas {
  readonly #document: Json;
  readonly #names = new Map<unknown, string>();
  readonly #taken = new Set<string>();
  /** The schemas that are being copied. A document that has been dereferenced may hold one inside itself. */
  readonly #open = new Set<unknown>();
  #steps = 0;

  constructor(document: Json) {
    this.#document = document;
  }

  /** A parameter's or body's schema. A `$ref` at its top is replaced with its target, unless it has keywords beside it. */
  copy(schema: unknown): Json {
    // It throws for a chain that never ends.
    resolved(this.#document, schema);
    let target = schema;
    while (isObject(target) && typeof target.$ref === "string" && Object.keys(target).length === 1) {
      target = referent(this.#document, target.$ref);
    }
    return objectOf(this.#copy(target, NONE));
  }

  /** The `$defs` of all that was copied. */
  definitions(): Json | undefined {
    const entries: [string, unknown][] = [];
    // The map grows as its definitions are copied.
    for (const [schema, name] of this.#names) entries.push([name, this.#copy(schema, NONE)]);
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  /** The properties of a schema and of its parts, each with its `$ref` followed. */
  propertiesOf(schema: unknown, keywords = COMPOSING, seen = new Set<unknown>()): [string, Json][] {
    if (!isObject(schema) || seen.has(schema)) return [];
    seen.add(schema);
    this.#step();
    const parts: unknown[] = keywords.flatMap((keyword) => objectsOf(schema[keyword]));
    if (typeof schema.$ref === "string") parts.push(referent(this.#document, schema.$ref));
    const own = Object.entries(objectOf(schema.properties));
    return [
      ...own.map(([key, property]): [string, Json] => [key, resolved(this.#document, property)]),
      ...parts.flatMap((part) => this.propertiesOf(part, keywords, seen)),
    ];
  }

  /** `inherited` has the `readOnly` keys of a schema that this is a part of, which any part may require. */
  #copy(schema: unknown, inherited: ReadonlySet<string>): unknown {
    this.#step();
    if (Array.isArray(schema)) return schema.map((each) => this.#copy(each, inherited));
    if (!isObject(schema)) return schema;
    if (this.#open.has(schema)) return { $ref: this.#define(schema, "schema") };
    this.#open.add(schema);
    const own = this.propertiesOf(schema, ["allOf"]).filter(([, property]) => this.#isReadOnly(property));
    const hidden = own.length > 0 ? new Set([...inherited, ...own.map(([key]) => key)]) : inherited;
    const copy: Json = Object.fromEntries(
      Object.entries(schema)
        .filter(([keyword]) => !DROPPED.test(keyword))
        .map(([keyword, value]) => [keyword, this.#copyKeyword(keyword, value, hidden)]),
    );
    if (typeof schema.$ref === "string") {
      const target = referent(this.#document, schema.$ref);
      if (this.#needsOwnCopy(target, hidden)) {
        copy.allOf = [this.#copy(target, hidden), ...objectsOf(copy.allOf)];
        delete copy.$ref;
      } else copy.$ref = this.#define(target, schema.$ref.slice(schema.$ref.lastIndexOf("/") + 1));
    }
    if (this.#mayOverlap(schema)) {
      copy.anyOf = copy.oneOf;
      delete copy.oneOf;
    }
    this.#open.delete(schema);
    return copy;
  }

  #copyKeyword(keyword: string, value: unknown, hidden: ReadonlySet<string>): unknown {
    if (keyword === "required" && Array.isArray(value)) return value.filter((key) => !hidden.has(key));
    if (COMPOSING.includes(keyword)) return this.#copy(value, hidden);
    if (NESTING.test(keyword)) return this.#copy(value, NONE);
    if (!BY_NAME.has(keyword) || !isObject(value)) return value;
    const shown = Object.entries(value).filter(([key]) => keyword !== "properties" || !hidden.has(key));
    return Object.fromEntries(shown.map(([key, inner]) => [key, this.#copy(inner, NONE)]));
  }

  /** Whether the branches of a `oneOf` may have been told apart only by what a copy leaves out. */
  #mayOverlap({ oneOf, anyOf, discriminator }: Json): boolean {
    if (!oneOf || anyOf) return false;
    return Boolean(discriminator) || this.propertiesOf({ oneOf }).some(([, property]) => this.#isReadOnly(property));
  }

  /** OpenAPI 3.0 ignores what is beside a `$ref`, so authors wrap one in `allOf`. */
  #isReadOnly(property: Json): boolean {
    const parts = objectsOf(property.allOf).map((part) => resolved(this.#document, part));
    return [property, ...parts].some((part) => part.readOnly === true);
  }

  /** Whether a shared definition would ask for a key that is `readOnly` only where it is used here. */
  #needsOwnCopy(target: unknown, hidden: ReadonlySet<string>): boolean {
    if (hidden.size === 0 || !isObject(target) || this.#open.has(target)) return false;
    const own = this.propertiesOf(target, ["allOf"]).filter(([, property]) => this.#isReadOnly(property));
    return new Set(own.map(([key]) => key)).size < hidden.size;
  }

  #define(schema: unknown, wanted: string): string {
    let name = this.#names.get(schema);
    if (name === undefined) {
      name = wanted.replace(/[^\w.-]/g, "_");
      while (this.#taken.has(name)) name += `_${this.#taken.size}`;
      this.#taken.add(name);
      this.#names.set(schema, name);
    }
    return `#/$defs/${name}`;
  }

  #step(): void {
    if (++this.#steps > MAX_STEPS) throw new Error("Its schemas are too large.");
  }
}
