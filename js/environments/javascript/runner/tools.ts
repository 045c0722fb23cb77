// Finds the tools among a module's exports.

import { FACTORY, held, TOOL } from "../../../define/brand.js";
import { ToolbayError } from "../../../define/errors.js";
import { isObject, type Unplaced } from "../../../define/fields.js";
import { isStandard } from "../../../define/placement.js";
import type { Tool, ToolFactory, ToolSpec } from "../../../define/types.js";
import { definitionOf } from "../../../packaged/build/describe.js";
import { exportedTool } from "../../../packaged/load.js";
import { inputValidatorOf, type Validator, validatorOf } from "../../../schemas/validator.js";

export interface EntryModule {
  readonly exports: Record<string, unknown>;
  /** The exports that a tool library lists. */
  readonly names: readonly string[] | undefined;
}

export interface ExportedTool {
  readonly definition: Unplaced;
  readonly validateInput: Validator | undefined;
  readonly validateOutput: Validator | undefined;
  /** The factory's options, as its schema parses them. */
  parseOptions(given: object): object;
}

export function findTools(modules: readonly EntryModule[]): Map<string, ExportedTool> {
  const found = new Map<string, Tool | ToolFactory>();
  for (const { exports, names } of modules) {
    // CommonJS puts its exports one level further down.
    for (const name of names ?? Object.keys({ ...(isObject(exports.default) && exports.default), ...exports })) {
      const exported = exportedTool(exports, name);
      if (!exported && names) throw invalid(`toolbay.tools lists ${name}, but no tool is exported under that name.`);
      if (!exported) continue;
      if ((found.get(name) ?? exported) !== exported) throw invalid(`Two runtime entries export a tool as ${name}.`);
      found.set(name, exported);
    }
  }
  return new Map(Array.from(found, ([name, exported]) => [name, prepare(exported)]));
}

function prepare(exported: Tool | ToolFactory): ExportedTool {
  const { definition } = definitionOf(exported);
  const { input, output } = definition;
  const validateInput = input && isStandard(input) ? inputValidatorOf(input) : undefined;
  const validateOutput = output && isStandard(output) ? validatorOf(output) : undefined;
  const optionsOf = (given: object): object => {
    const placed = held(exported, FACTORY) ? (exported as (options: object) => Tool)(given) : exported;
    return (held<ToolSpec>(placed, TOOL) as ToolSpec).options;
  };
  // Without a schema there is nothing to parse for each call.
  const fixed = definition.options ? undefined : optionsOf({});
  return { definition, validateInput, validateOutput, parseOptions: (given) => fixed ?? optionsOf(given) };
}

function invalid(message: string): ToolbayError {
  return new ToolbayError("invalid_definition", message);
}
