// Stand-ins for a script's parked calls, in the requests and responses of an OpenAI Agents model.

import type { AgentInputItem, FunctionCallItem, ModelRequest, RunContext } from "@openai/agents";
import { RUN_SCRIPT } from "../../runtime/built-in-names.js";
import type { Adapter } from "../adapter.js";
import { isStandIn } from "../stand-ins.js";
import { isFromUser, textsIn } from "./late-results.js";
import { currentRun } from "./run.js";

export const NO_USAGE = {
  requests: 0,
  inputTokens: 0,
  outputTokens: 0,
  totalTokens: 0,
  inputTokensDetails: [],
  outputTokensDetails: [],
};

const isOfStandIn = (item: AgentInputItem): boolean => "callId" in item && isStandIn(item.callId);

export function withoutStandIns(request: ModelRequest): ModelRequest {
  const { input } = request;
  if (typeof input === "string" || !input.some(isOfStandIn)) return request;
  return { ...request, input: input.filter((item) => !isOfStandIn(item)) };
}

/** What answers a request in the model's place, if anything. A history that OpenAI keeps can't hold them. */
export async function standInsFor<Context>(
  adapter: Adapter<[Context]>,
  { input, tools, conversationId, previousResponseId }: ModelRequest,
): Promise<FunctionCallItem[]> {
  const run = currentRun();
  if (!adapter.offers(RUN_SCRIPT) || !run || typeof input === "string" || conversationId || previousResponseId)
    return [];
  const isTurn = (item: AgentInputItem): boolean =>
    isFromUser(item) ||
    ("role" in item && item.role === "assistant") ||
    (item.type === "function_call" && !isOfStandIn(item));
  const unseen = input.slice(input.findLastIndex(isTurn) + 1).flatMap(textsIn);
  const asked = new Set(input.map((item) => "callId" in item && item.callId));
  const calls = await adapter.standIns.waiting(unseen, asked, () => adapter.options.callerFrom(run.context as Context));
  return adapter.standIns
    .turnFor(calls, (name) => tools.some((tool) => tool.name === name))
    .map(({ callId, name, input }) => ({ type: "function_call", callId, name, arguments: input, status: "completed" }));
}

/** An `alwaysApprove` of `run_script` is no yes to the calls that a script makes. */
export function isStandInApproved(run: RunContext<unknown>, toolName: string, callId: string): boolean {
  const isAlways = run.isToolApproved({ toolName, callId: `${callId}_other` }) === true;
  return run.isToolApproved({ toolName, callId }) === true && !(isAlways && toolName === RUN_SCRIPT);
}
