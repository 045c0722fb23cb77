// Adds the author's file and line to what a module throws.

import { held, TOOL_ERROR } from "../../../define/brand.js";
import { messageOf } from "../../../define/errors.js";
import { isInternal } from "../../../values/thrown.js";
import { type LineTable, placeIn } from "../line-table.js";

/** The bundler writes it, as JSON. */
declare const __toolbayLines: string;

/** A `ToolError.failed` is worded for the model, and stays as it is. */
function locatedMessage(thrown: unknown): string {
  const message = messageOf(thrown);
  if (!(thrown instanceof Error) || held(thrown, TOOL_ERROR) === "tool_error") return message;
  const place = placeIn(String(thrown.stack), JSON.parse(__toolbayLines) as LineTable);
  return place === undefined ? message : `${message} (at ${place})`;
}

export function located(thrown: unknown): unknown {
  if (thrown instanceof Error) Reflect.defineProperty(thrown, "message", { value: locatedMessage(thrown) });
  return thrown;
}

export function explain(thrown: unknown): { code: string; message: string } {
  return { code: isInternal(thrown) ? "internal" : "tool_error", message: locatedMessage(thrown) };
}

/** Whether the guest has run out of stack or memory, which the engine reports as it would of any component. */
export function isExhaustion(thrown: unknown): boolean {
  return thrown instanceof Error && /^(?:Maximum call stack size exceeded|invalid string length)$/.test(thrown.message);
}
