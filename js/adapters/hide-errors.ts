// The AI SDK and LangChain tell the model what a tool throws. Ours throw only for the app's own failures, as in `caller`
// or the store, whose words may hold a path or a password.

import { messageOf, ToolbayError } from "../define/errors.js";
import { warn } from "../shared/warn.js";

export function hideFromModel(thrown: unknown): never {
  const { name, is_bubble_up: isInterrupt } = Object(thrown) as { name?: unknown; is_bubble_up?: unknown };
  const isMisuse = thrown instanceof ToolbayError && thrown.code === "invalid_argument";
  if (isInterrupt === true || isMisuse || name === "AbortError") throw thrown;
  const code = thrown instanceof ToolbayError && thrown.code === "store_unavailable" ? "TOOLBAY_STORE" : "TOOLBAY_HOOK";
  warn(code, `A framework's call could not be handled: ${messageOf(thrown)}`);
  throw new Error("The app failed while handling this call.", { cause: thrown });
}
