// Lets the client's model answer a tool's `ctx.model`.

import { ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import type { Generate } from "../runtime/internals.js";
import { NO_USAGE } from "../runtime/usage.js";
import { MAX_TIMER_MS } from "../shared/timers.js";
import type { Exchange } from "./exchange.js";

const MAX_TOKENS = 4096;

export function samplerFor({ era, capabilities, context }: Exchange): Generate | undefined {
  if (era !== "initialize" || !capabilities.sampling) return undefined;
  return async (request, signal) => {
    const prompts = request.system === undefined ? [] : [request.system];
    const messages = [];
    for (const { role, content } of request.messages) {
      if (role === "system") prompts.push(textOf(content));
      else messages.push({ role, content: { type: "text", text: textOf(content) } });
    }
    const params = {
      messages,
      maxTokens: MAX_TOKENS,
      ...(prompts.length > 0 && { systemPrompt: prompts.join("\n\n") }),
    };
    const { content } = await context.mcpReq.send(
      { method: "sampling/createMessage", params },
      // In place of the SDK's 60 s. The call's own deadline comes through its signal.
      { signal, timeout: MAX_TIMER_MS },
    );
    // MCP doesn't report tokens.
    return { text: textOf([content].flat()), usage: NO_USAGE };
  };
}

function textOf(content: unknown): string {
  if (typeof content === "string") return content;
  const texts = [content].flat().map((part) => (isObject(part) && part.type === "text" ? part.text : undefined));
  if (texts.every((text) => typeof text === "string")) return texts.join("\n");
  throw new ToolbayError("unsupported", "An MCP client's model takes and gives only text. Give the runtime a model.");
}
