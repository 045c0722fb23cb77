// Turns a library's tool into what its client entry says of it: plain JSON, and where the code is.

import { readFileSync } from "node:fs";
import { posix, relative, sep } from "node:path";
import type { Deferrable, ToolMetadata } from "../../define/bind.js";
import { FACTORY, held, TOOL } from "../../define/brand.js";
import type { ComponentSpec } from "../../define/component.js";
import { badDefinition, messageOf } from "../../define/errors.js";
import type { Unplaced } from "../../define/fields.js";
import type { Schema } from "../../define/infer.js";
import { refuseOverridden } from "../../define/override.js";
import { isStandard } from "../../define/placement.js";
import type { DefinedFactory } from "../../define/tool.js";
import type { PackagedImplementation, Tool, ToolFactory, ToolSpec } from "../../define/types.js";
import { native, wire } from "../../native/index.js";
import { localPath } from "../../runtime/local-path.js";
import { exportSchema } from "../../schemas/export.js";
import { sha256 } from "../../shared/hash.js";
import { isInside } from "../manifest.js";
import { withoutDefaults, withStableDefaults } from "../stable-defaults.js";
import type { Entry, Library } from "./plan.js";

export interface Described {
  readonly metadata: ToolMetadata;
  readonly implementation: PackagedImplementation;
  readonly deferred: readonly Deferrable[];
  /** The component that the package must hold. It comes with `bytes` where it has yet to be put there. */
  readonly file: { readonly path: string; readonly bytes?: Uint8Array } | undefined;
  /** What the author should know of how it was packaged. */
  readonly notes: readonly string[];
}

export function describeTool(library: Library, entry: Entry, name: string, exported: Tool | ToolFactory): Described {
  const { definition, hasOwnOptions } = definitionOf(exported);
  const { description, annotations, needsApproval, resultTrust, parallel, timeoutMs, results, work } = definition;
  if (work.kind === "bound" || work.kind === "builtin") {
    throw badDefinition(definition.name, "implementation", "its code is not this library's, so it can't be packaged.");
  }
  refuseOverridden(definition, "packaged");
  const deferred: Deferrable[] = [];
  const notes: string[] = [];

  const plain = (field: "input" | "output" | "options"): Schema | undefined => {
    const schema = definition[field];
    if (schema === undefined) return undefined;
    if (!isStandard(schema)) {
      native().schemas.compile(wire(schema), true, `Tool "${definition.name}": ${field}`);
      return schema;
    }
    deferred.push(field);
    try {
      const side = field === "output" ? "output" : "input";
      const json = () => exportSchema(schema, side);
      // An option's default may be a secret of the machine that builds, and one such as a new id differs each time.
      return field === "options" ? withoutDefaults(json()) : withStableDefaults(json);
    } catch (error) {
      if (field === "input") throw badDefinition(definition.name, field, messageOf(error), error);
      notes.push(`${field} has no JSON Schema, so consumers get no type for it. The library still checks it.`);
      return field === "options" ? { type: "object" } : {};
    }
  };
  const metadata: ToolMetadata = {
    name: definition.name,
    description,
    input: plain("input"),
    output: plain("output"),
    options: plain("options"),
    annotations,
    needsApproval: needsApproval === false ? undefined : true,
    resultTrust,
    parallel,
    timeoutMs,
    results,
    retry: definition.retry,
    concurrency: definition.concurrency,
  };
  if (hasOwnOptions) deferred.push("options");
  if (typeof needsApproval === "function") {
    deferred.push("needsApproval");
    notes.push(
      "its needsApproval predicate runs only where the implementation is loaded in the app's process. " +
        "Anywhere else, such as in nodeEnv, it counts as needsApproval: true.",
    );
  }

  const packed = work.kind === "component" ? packComponent(library, entry, definition.name, work.component) : undefined;
  const implementation = {
    package: library.name,
    version: library.version,
    entry: entry.runtime.subpath,
    export: name,
    component: packed?.component,
  };
  return { metadata, implementation, deferred, file: packed?.file, notes };
}

/** A tool that the library has placed itself keeps the options that it was given, and takes no others. */
export function definitionOf(exported: Tool | ToolFactory): { definition: Unplaced; hasOwnOptions: boolean } {
  const factory = held<DefinedFactory>(exported, FACTORY);
  if (factory) return { definition: factory.definition, hasOwnOptions: false };
  const placed = held<ToolSpec>(exported, TOOL) as ToolSpec;
  if (placed.environment && placed.environment.kind !== "host") {
    const problem = "only an app may choose where a tool runs and what it is granted. Export the factory, uncalled.";
    throw badDefinition(placed.name, "env", problem);
  }
  const hasOwnOptions = placed.optionsSchema !== undefined || Object.keys(placed.options).length > 0;
  return { definition: { ...placed, options: undefined }, hasOwnOptions };
}

/** A component that isn't a file of the package is copied to one, beside the runtime entry. */
function packComponent(
  { folder }: Library,
  { runtime }: Entry,
  tool: string,
  source: ComponentSpec,
): { component: unknown; file?: Described["file"] } {
  if (source.from === "module") {
    throw badDefinition(tool, "implementation", "its code is not this library's, so it can't be packaged.");
  }
  if (source.from === "url") return { component: { url: source.url, sha256: source.sha256 } };
  const bytes = source.from === "bytes" ? source.bytes : readComponent(tool, localPath(source.location));
  if (source.from === "file") {
    const path = `./${relative(folder, localPath(source.location)).replaceAll(sep, "/")}`;
    // On Windows, the way to another drive is an absolute path.
    if (isInside(path) && !path.includes(":")) return { component: path, file: { path: posix.normalize(path) } };
  }
  // Named for its content, so that it can't be a file of the author's.
  const digest = sha256(bytes).slice(0, 16);
  const path = posix.join(posix.dirname(runtime.path), `component-${digest}.wasm`);
  return { component: `./${path}`, file: { path, bytes } };
}

function readComponent(tool: string, path: string): Uint8Array {
  try {
    return readFileSync(path);
  } catch (error) {
    const advice = "Its path is relative to the compiled file, and tsc doesn't copy it.";
    throw badDefinition(tool, "implementation", `the component can't be read: ${messageOf(error)}. ${advice}`, error);
  }
}
