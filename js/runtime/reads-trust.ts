// Whether a tool could look at `ctx.trust`. On a durable store its calls then read the store, which the others are spared.

import { held, UNBOUND } from "../define/brand.js";
import type { ToolSpec } from "../define/types.js";

/** A function's source up to its parameters, or to the arrow after its only one. */
const OPENING = /^[\w$\s*]*(\(|=>)/;
/** A comment, a string, or any other character. */
const TOKEN = /\/\*.*?\*\/|\/\/[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|./gs;
const WAYS_TO_TRUST = /\.\s*trust\b|\barguments\b|\beval\b|\[native code\]/;

/** It is false only where the handler's source shows that it takes no context, or only reads other fields of it by name. */
export function mayReadTrust({ work }: ToolSpec): boolean {
  if (!("handler" in work)) return work.kind === "component" && work.component.from === "module";
  const source = Function.prototype.toString.call(held(work.handler, UNBOUND) ?? work.handler);
  const parts = WAYS_TO_TRUST.test(source) ? undefined : split(source);
  if (!parts) return true;
  const [input = "", context = "", ...others] = parts.parameters;
  if (input.startsWith("...") || others.some(Boolean)) return true;
  if (context === "") return false;
  if (/^\{[\w$\s,:]*\}$/.test(context)) return /\btrust\b/.test(context);
  if (!/^[\w$]+$/.test(context)) return true;
  const wholeUse = new RegExp(String.raw`(?<![\w$])${context.replaceAll("$", "\\$")}(?![\w$]|\s*\.\s*\w)`);
  return wholeUse.test(input) || wholeUse.test(parts.body);
}

/** `undefined` where it would take a parser to tell, as with a template or a regular expression among the parameters. */
function split(source: string): { parameters: string[]; body: string } | undefined {
  const [opening, last] = OPENING.exec(source) ?? [];
  if (opening === undefined) return undefined;
  const rest = source.slice(opening.length);
  if (last === "=>") return { parameters: [], body: rest };
  const parameters: string[] = [];
  let [depth, parameter] = [0, ""];
  for (const { 0: token, index } of rest.matchAll(TOKEN)) {
    if (token === "`" || token === "/") return undefined;
    if (depth === 0 && (token === "," || token === ")")) {
      parameters.push(parameter.trim());
      if (token === ")") return { parameters, body: rest.slice(index) };
      parameter = "";
    } else if (!token.startsWith("/")) {
      parameter += token;
      depth += "([{".includes(token) ? 1 : ")]}".includes(token) ? -1 : 0;
    }
  }
  return undefined;
}
