import { type CallResult, defineTool } from "toolbay";
import { open } from "./runtime.js";

/** Calls a tool that has this input schema, and gives the inputs that it ran on too. */
export async function callWith(
  input: object | undefined,
  given: object | string,
): Promise<{ result: CallResult; seen: unknown[] }> {
  const seen: unknown[] = [];
  const execute = (value: unknown) => void seen.push(value);
  const tool = defineTool({ name: "take", description: "Takes.", input: input as Record<string, unknown>, execute });
  return { result: await open({ tools: [tool] }).call({ name: "take", arguments: given }), seen };
}

/** What the tool got, or else what the model was told. */
export async function outcome(input: object, given: object | string): Promise<unknown> {
  const { result, seen } = await callWith(input, given);
  return result.status === "ok" ? seen[0] : result.content;
}
