// Writes a JSON Schema as a TypeScript type, so that a consumer needs no schema library. What it can't express is `unknown`.

import { isObject } from "../../define/fields.js";
import { docComment, indented, literal } from "./source-text.js";

type Json = Record<string, unknown>;

export interface TypeOptions {
  /** `library output` may hold the Dates and BigInts that its schema calls strings. */
  readonly of: "options" | "output" | "library output";
  /** Gives an unused name for a type that is referred to. */
  readonly name: () => string;
}

const MAX_DEPTH = 64;

/** The type, and the aliases that it refers to. */
export function typeOfSchema(schema: unknown, options: TypeOptions): { type: string; aliases: string[] } {
  const writer = new TypeWriter(schema, options);
  return { type: writer.type(schema, 0, []), aliases: writer.aliases };
}

class TypeWriter {
  readonly aliases: string[] = [];
  readonly #root: unknown;
  readonly #options: TypeOptions;
  readonly #names = new Map<string, string>();

  constructor(root: unknown, options: TypeOptions) {
    this.#root = root;
    this.#options = options;
  }

  /** `open` lists the references followed since the last object or array: TypeScript allows no loop among those. */
  type(schema: unknown, depth: number, open: readonly string[]): string {
    if (schema === false) return "never";
    if (!isObject(schema) || depth > MAX_DEPTH) return "unknown";
    const inner = (each: unknown): string => this.type(each, depth + 1, open);
    const parts = [
      typeof schema.$ref === "string" ? this.#reference(schema.$ref, depth, open) : "unknown",
      this.#own(schema, depth + 1),
      ...[schema.anyOf, schema.oneOf].filter(Array.isArray).map((branches) => union(branches.map(inner))),
      ...(Array.isArray(schema.allOf) ? schema.allOf.map(inner) : []),
    ].filter((part) => part !== "unknown");
    return parts.length > 1 ? parts.map((part) => `(${part})`).join(" & ") : (parts[0] ?? "unknown");
  }

  #reference(pointer: string, depth: number, open: readonly string[]): string {
    if (open.includes(pointer) || !/^#(\/|$)/.test(pointer)) return "unknown";
    const known = this.#names.get(pointer);
    if (known !== undefined) return known;
    const name = this.#options.name();
    this.#names.set(pointer, name);
    const target = pointer
      .split("/")
      .slice(1)
      .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"))
      .reduce((holder, step) => (holder as Json | null | undefined)?.[step], this.#root);
    this.aliases.push(`type ${name} = ${this.type(target, depth + 1, [...open, pointer])};`);
    return name;
  }

  #own(schema: Json, depth: number): string {
    const { "x-toolbay-revive": revived, type } = schema;
    if (revived === "date" || revived === "bigint") return revived === "date" ? "Date" : "bigint";
    const choices = schema.const === undefined ? schema.enum : [schema.const];
    if (Array.isArray(choices) && !this.#dateOrBigInt(schema)) {
      return union(choices.map((choice) => (typeof choice === "object" && choice ? "unknown" : literal(choice))));
    }
    const types = Array.isArray(type) ? type : [type ?? (schema.properties ? "object" : undefined)];
    return union(types.map((each) => this.#named(each, schema, depth)));
  }

  #named(type: unknown, schema: Json, depth: number): string {
    switch (type) {
      case "string":
        return this.#dateOrBigInt(schema) ?? "string";
      case "integer":
        return "number";
      case "number":
      case "boolean":
      case "null":
        return type;
      case "array":
        return this.#array(schema, depth);
      case "object":
        return this.#object(schema, depth);
      default:
        return "unknown";
    }
  }

  /** In the app's process such a value arrives as itself, and from anywhere else as its text. */
  #dateOrBigInt({ format, pattern }: Json): string | undefined {
    if (this.#options.of !== "library output") return undefined;
    if (format === "date-time" && pattern === undefined) return "Date | string";
    return pattern === "^-?[0-9]+$" ? "bigint | string" : undefined;
  }

  #array({ prefixItems, items }: Json, depth: number): string {
    const tuple = [prefixItems, items].find(Array.isArray);
    const list = `${this.#options.of === "options" ? "Readonly" : ""}Array<${this.type(items, depth, [])}>`;
    if (!tuple) return list;
    const rest = isObject(items) ? [`...${list}`] : [];
    return `[${[...tuple.map((item) => this.type(item, depth, [])), ...rest].join(", ")}]`;
  }

  #object({ properties, required, additionalProperties: others }: Json, depth: number): string {
    const needed = new Set(Array.isArray(required) ? required : []);
    const isOptions = this.#options.of === "options";
    const members = Object.entries(isObject(properties) ? properties : {}).map(([key, property]) => {
      const { description, default: fallback } = isObject(property) ? property : ({} as Json);
      const isOptional = !needed.has(key) || (isOptions && fallback !== undefined);
      const type = this.type(property, depth, []);
      const name = /^[a-z_$][\w$]*$/i.test(key) ? key : literal(key);
      const member = isOptional ? `${name}?: ${isOptions ? union([type, "undefined"]) : type}` : `${name}: ${type}`;
      return `${docComment(description)}${member};`;
    });
    // An object has only the keys that it lists unless it says otherwise, so that a misspelt key doesn't compile.
    if (others !== false && (others !== undefined || !isObject(properties))) {
      // At the root of the options, `env` is one of the other keys.
      const isUniform = members.length === 0 && !(isOptions && depth === 1);
      members.push(`[key: string]: ${isUniform ? this.type(others, depth, []) : "unknown"};`);
    }
    return members.length === 0 ? "Record<never, never>" : `{\n${indented(members.join("\n"))}\n}`;
  }
}

function union(types: readonly string[]): string {
  return types.includes("unknown") ? "unknown" : [...new Set(types)].join(" | ") || "never";
}
