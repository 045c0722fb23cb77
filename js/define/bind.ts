// Joins what a model is told of a tool to code that is somewhere else.

import { branded, COMPONENT, held, TOOL } from "./brand.js";
import type { ComponentImplementation, ComponentSpec } from "./component.js";
import { badDefinition } from "./errors.js";
import { checkFields, isObject, type Unplaced } from "./fields.js";
import type { JsonSchema, Parsed, Unparsed } from "./infer.js";
import { checkOptions, PASSED_ON, type Rules } from "./option-rules.js";
import { frozen, place } from "./placement.js";
import { factoryOf } from "./tool.js";
import type { BoundWork, Fields, PackagedImplementation, Tool, ToolFactory } from "./types.js";

/** A tool's description in plain JSON, which any language can write. */
export interface ToolMetadata<
  Name extends string = string,
  Output extends JsonSchema | undefined = JsonSchema | undefined,
  Options extends JsonSchema | undefined = JsonSchema | undefined,
> extends Omit<Fields<Name, JsonSchema | undefined, Output, Options>, "needsApproval" | "requiresApproval"> {
  /** Another name for `output`. */
  readonly outputSchema?: Output;
  /** The factory's options. `env` is reserved. */
  readonly options?: Options;
  /** Whether a call needs a yes before it starts. */
  readonly needsApproval?: boolean | undefined;
  /** Another name for `needsApproval`. */
  readonly requiresApproval?: boolean | undefined;
}

const DEFERRABLE = ["input", "output", "options", "needsApproval"] as const;

/** A field of the metadata that may only stand in for a validator or a predicate. */
export type Deferrable = (typeof DEFERRABLE)[number];

/** What a binding to an npm package may add. */
export interface BindOptions {
  /** The URL or path of a file from which the package can be found. The working directory by default. */
  readonly from?: string | URL | undefined;
  /** The fields that the implementation's own validator or predicate decides in the end. */
  readonly deferred?: readonly Deferrable[] | undefined;
}

const OPTIONS: Rules = {
  from: [(value) => typeof value === "string" || value instanceof URL, "a URL or a path"],
  deferred: PASSED_ON,
};

/** All that `bindTool` knows of a packaged tool's work. */
export interface Binding extends BoundWork {
  readonly deferred: readonly Deferrable[];
  /** What the metadata says of options that the implementation validates. */
  readonly optionsSchema?: object | undefined;
}

/** Metadata from `JSON.parse` has no type, so its factory takes any options. */
type IfUntyped<Given, Then, Else> = 0 extends 1 & Given ? Then : Else;

/** Makes a factory of a tool's metadata and its implementation: a component, or where its package has it. */
export function bindTool<
  const Name extends string,
  const Output extends JsonSchema | undefined = undefined,
  const Options extends JsonSchema | undefined = undefined,
  Given = unknown,
>(
  metadata: ToolMetadata<Name, Output, Options> | IfUntyped<Given, Given, never>,
  implementation: ComponentImplementation | PackagedImplementation,
  options: BindOptions = {},
): ToolFactory<
  Name,
  Parsed<Output>,
  IfUntyped<Given, Record<string, unknown>, Unparsed<Options, Record<never, never>>>
> {
  const fields = checkFields("bindTool", camelCased(metadata));
  checkOptions("bindTool", options, OPTIONS, "invalid_definition");
  const component = held<ComponentSpec>(implementation, COMPONENT);
  if (component) return factoryOf({ ...fields, work: { kind: "component", component } }) as never;
  const work = bind(fields.name, implementation, options);
  const definition = { ...fields, needsApproval: work.hasPredicate || fields.needsApproval, work };
  return factoryOf(definition, work.deferred.includes("options") ? placeUnvalidated : place) as never;
}

/** Hides the options' schema from the runtime, which would validate against it and fill in its defaults. */
function placeUnvalidated(definition: Unplaced, placement: unknown): Tool {
  const placed = place(definition, placement);
  const { optionsSchema } = placed[TOOL];
  const work: Binding = { ...(definition.work as Binding), optionsSchema };
  return branded({ ...placed }, TOOL, { ...placed[TOOL], work, optionsSchema: undefined });
}

/** Other languages write `input_schema`, and `null` for what is absent. The schemas' own keys stay as they are. */
function camelCased(fields: unknown, name = isObject(fields) ? fields.name : undefined): unknown {
  if (!isObject(fields)) return fields;
  const entries = new Map<string, unknown>();
  for (const [given, value] of Object.entries(fields)) {
    if (value === null || value === undefined) continue;
    const key = given.replace(/(?<=[a-z])_([a-z])/g, (_, letter: string) => letter.toUpperCase());
    if (entries.has(key)) throw badDefinition(name, key, "it is given twice, in two spellings.");
    entries.set(key, ["annotations", "results", "retry"].includes(key) ? camelCased(value, name) : value);
  }
  return Object.fromEntries(entries);
}

function bind(name: string, implementation: unknown, options: BindOptions): Binding {
  if (!isObject(implementation)) {
    throw badDefinition(name, "implementation", "must be component(…) or { package, version, entry, export }.");
  }
  for (const field of ["package", "version", "entry", "export"]) {
    const value = implementation[field];
    if (typeof value !== "string" || value === "") {
      throw badDefinition(
        name,
        `implementation.${field}`,
        value === undefined ? "it is missing." : "must be a string.",
      );
    }
  }
  // Wide enough for both npm's versions and Python's.
  if (!/^\d[\w.+!-]*$/.test(implementation.version as string) || /^[\d.]*\.x\b/i.test(`${implementation.version}`)) {
    throw badDefinition(name, "implementation.version", 'must be one exact version, such as "1.2.0".');
  }
  const { from, deferred = implementation.deferred ?? [] } = options;
  if (!Array.isArray(deferred) || !deferred.every((field) => DEFERRABLE.includes(field))) {
    throw badDefinition(name, "deferred", `must be a list of some of ${DEFERRABLE.join(", ")}.`);
  }
  return {
    kind: "bound",
    implementation: frozen(implementation) as PackagedImplementation,
    from: from === undefined ? undefined : String(from),
    hasPredicate: deferred.includes("needsApproval"),
    deferred: [...deferred],
  };
}
