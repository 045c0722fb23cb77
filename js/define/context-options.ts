// Checks what a handler passes to its context, in the same way wherever it runs.

import type { Wording } from "./context.js";
import { checkOptions, passedOn, type Rules } from "./option-rules.js";

const WORDING: Rules = {
  content: [(value) => typeof value === "string", "a string: it is the text that the model gets"],
};
const MODEL_REQUEST = passedOn("messages", "system");

export function contentOf(method: "finish" | "emitResult", wording: Wording | undefined): string | undefined {
  if (wording === undefined || wording === null) return undefined;
  checkOptions(`ctx.${method}`, wording, WORDING);
  return wording.content;
}

export function checkModelRequest(request: unknown): void {
  checkOptions("ctx.model", request, MODEL_REQUEST);
}
