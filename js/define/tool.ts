import { branded, FACTORY } from "./brand.js";
import { builder, type ToolBuilder } from "./builder.js";
import { checkDefinition, type Unplaced } from "./fields.js";
import type { Parsed, Schema, Unparsed } from "./infer.js";
import { checkOptionsSchema, place } from "./placement.js";
import type { ValueOfReturned } from "./returned.js";
import type { Execute, FactorySpec, Fields, Fitting, InputOf, Tool, ToolFactory, Work } from "./types.js";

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
): ToolFactory<
  Name,
  Parsed<Output, ValueOfReturned<Returned>>,
  Unparsed<Options, Record<never, never>>,
  InputOf<Input>
> {
  return factoryOf(checkDefinition("tool", definition)) as never;
}

/** A factory holds its definition, so that `toolbay build` can describe a tool without making up its options. */
export interface DefinedFactory extends FactorySpec {
  readonly definition: Unplaced;
}

export function factoryOf(definition: Unplaced, placer = place): ToolFactory {
  checkOptionsSchema(definition);
  const spec: DefinedFactory = { name: definition.name, definition };
  return branded((placement?: unknown) => placer(definition, placement), FACTORY, spec);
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
): Tool<Name, Parsed<Output, ValueOfReturned<Returned>>, InputOf<Input>> {
  return place(checkDefinition("defineTool", definition)) as never;
}
