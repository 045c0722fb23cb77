import { messageOf, ToolbayError } from "../define/errors.js";
import type { AskResult } from "./types.js";

/** An ask that failed part of the way. Tools may have run. */
export class AgentError extends ToolbayError {
  /** The result so far. Its `messages` can be given to another ask. */
  declare readonly result: AskResult;

  constructor(failure: unknown, result: AskResult) {
    const { code, cause = failure } = failure instanceof ToolbayError ? failure : { code: "internal" };
    super(code, messageOf(failure), { cause });
    // A log of the error must not hold the conversation.
    Object.defineProperty(this, "result", { value: result });
  }
}

export function modelFailure(cause: unknown): ToolbayError {
  if (cause instanceof ToolbayError) return cause;
  return new ToolbayError("model_error", `The model failed: ${messageOf(cause)}`, { cause });
}
