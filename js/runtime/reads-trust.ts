// Whether a tool could look at `ctx.trust`. On a durable store its calls then read the store, which the others are spared.

import { held, UNBOUND } from "../define/brand.js";
import type { ToolSpec } from "../define/types.js";

/** A name, or an object pattern of plain names. */
const PARAMETER = String.raw`\s*(?:[\w$]*|\{[\w$\s,:]*\})\s*`;
/** A function's source up to the end of at most two such parameters. It captures the second. */
const HEAD = new RegExp(String.raw`^[\w$\s*]*(?:=>|\(${PARAMETER}(?:,(${PARAMETER}),?\s*)?\))`);
const WAYS_TO_TRUST = /\.\s*trust\b|\barguments\b|\beval\b|\[native code\]/;

/** It is false only where the handler's source shows that it takes no context, or only reads other fields of it by name. */
export function mayReadTrust({ work }: ToolSpec): boolean {
  if (!("handler" in work)) return work.kind === "component" && work.component.from === "module";
  const source = Function.prototype.toString.call(held(work.handler, UNBOUND) ?? work.handler);
  const head = HEAD.exec(source);
  if (!head || WAYS_TO_TRUST.test(source)) return true;
  const context = head[1]?.trim();
  if (!context) return false;
  if (context.startsWith("{")) return /\btrust\b/.test(context);
  const wholeUse = new RegExp(String.raw`(?<![\w$])${context.replaceAll("$", "\\$")}(?![\w$]|\s*\.\s*\w)`);
  return wholeUse.test(source.slice(head[0].length));
}
