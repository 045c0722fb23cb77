import { ToolbayError } from "../define/errors.js";

/** For an argument that fits its schema, and still can't go into a request. */
export function refusal(key: string, problem: string): ToolbayError {
  return new ToolbayError("invalid_input", `Invalid arguments: ${key}: ${problem}. No request was sent.`);
}
