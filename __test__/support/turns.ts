import type { CallOptions, Runtime } from "toolbay";

export type Written = [name: string, input?: object, id?: string];

/** Answers one turn of a model whose ids count from zero, unless a call has its own. */
export async function turn(runtime: Runtime<unknown>, calls: Written[], options?: CallOptions) {
  const tool_calls = calls.map(([name, input = {}, id], at) => ({
    id: id ?? `call_${at}`,
    type: "function",
    function: { name, arguments: JSON.stringify(input) },
  }));
  return (await runtime.provider("openai-chat").respond({ role: "assistant", tool_calls }, options)).results;
}
