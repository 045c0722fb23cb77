import type { Context } from "./context.js";
import { checkDefinition } from "./fields.js";
import type { Parsed, Schema } from "./infer.js";
import { place } from "./placement.js";
import type { ValueOfReturned } from "./returned.js";
import type { Annotations, InputOf, Tool } from "./types.js";

type Executor<Input, Value> = [Input] extends [undefined]
  ? () => Value
  : (input: Parsed<Input>, context: Context) => Value;

/** Builds a tool a step at a time. Each step gives a new builder, and `setExecutor` gives the tool. */
export interface ToolBuilder<Name extends string = string, Input extends Schema | undefined = undefined> {
  setName<const NewName extends string>(name: NewName): ToolBuilder<NewName, Input>;
  setDescription(description: string): ToolBuilder<Name, Input>;
  setAnnotations(annotations: Annotations): ToolBuilder<Name, Input>;
  /** The schema gives the executor's parameter its type. With no schema, there is no parameter. */
  setSchema<const NewInput extends Schema>(schema: NewInput): ToolBuilder<Name, NewInput>;
  /** The tool finishes when the executor returns. */
  setExecutor<Value>(executor: Executor<Input, Value>): Tool<Name, ValueOfReturned<Value>, InputOf<Input>>;
}

export function builder(fields: object = {}): ToolBuilder {
  const set = (field: string) => (value: unknown) => builder({ ...fields, [field]: value });
  return {
    setName: set("name"),
    setDescription: set("description"),
    setAnnotations: set("annotations"),
    setSchema: set("input"),
    setExecutor: (execute: unknown) => place(checkDefinition("defineTool", { ...fields, execute })),
  } as ToolBuilder;
}
