import { branded, FACTORY } from "./brand.js";
import { builder, type ToolBuilder } from "./builder.js";
import { checkDefinition } from "./fields.js";
import type { Parsed, Schema, Unparsed } from "./infer.js";
import { checkOptionsSchema, place } from "./placement.js";
import type { Execute, Fields, Fitting, Tool, ToolFactory, Work } from "./types.js";

/** Defines a tool as a factory, which takes the tool's options and where it runs. */
export function tool<
  const Name extends string,
  const Input extends Schema | undefined = undefined,
  const Output extends Schema | undefined = undefined,
  const Options extends Schema | undefined = undefined,
  Returned = unknown,
  const Checked extends Fitting<Output> = Fitting<Output>,
>(
  definition: Fields<Name, Input, Output, Options> &
    Work<Input, Output, Options, Returned, Checked> & {
      /** A schema for the factory's options, which become `context.options`. `env` is reserved. */
      readonly options?: Options;
    },
): ToolFactory<Name, Parsed<Output, Awaited<Returned>>, Unparsed<Options, Record<never, never>>> {
  const unplaced = checkDefinition("tool", definition);
  checkOptionsSchema(unplaced);
  return branded((placement?: unknown) => place(unplaced, placement), FACTORY, { name: unplaced.name }) as never;
}

/** Starts a builder. */
tool.custom = (): ToolBuilder => builder();

/** Defines a tool that finishes when its `execute` returns. */
export function defineTool<
  const Name extends string,
  const Input extends Schema | undefined = undefined,
  const Output extends Schema | undefined = undefined,
  Returned = unknown,
  const Checked extends Fitting<Output> = Fitting<Output>,
>(
  definition: Fields<Name, Input, Output, undefined> & {
    readonly execute: Execute<Input, Output, undefined, Returned, Checked>;
  },
): Tool<Name, Parsed<Output, Awaited<Returned>>> {
  return place(checkDefinition("defineTool", definition)) as never;
}
