// What the commands that work on a store share: opening it, and showing what a model wrote.

import { statSync } from "node:fs";
import { resolve } from "node:path";
import { ToolbayError } from "../define/errors.js";
import { internalsOf, type RuntimeInternals } from "../internals.js";
import { createRuntime } from "../runtime.js";
import type { Access, CallError, Decision, Runtime, Status, ToolCall } from "../runtime-types.js";
import { type Command, type Invocation, stringFlag, UsageError } from "./command.js";

/** A call as the store has it. Times are Unix milliseconds. */
export interface Entry extends ToolCall {
  readonly runId?: string;
  readonly callId?: string;
  readonly status: Status;
  readonly createdAt: number;
  readonly updatedAt: number;
  readonly expiresAt?: number;
  readonly repairs: readonly { readonly path: string; readonly kind: string }[];
  readonly decision?: Decision;
  readonly resolution?: { readonly by: string | null; readonly at: number };
  readonly editedInput?: unknown;
  readonly content: string;
  readonly error?: CallError;
}

export interface OpenStore {
  readonly runtime: Runtime;
  readonly journal: RuntimeInternals;
  readonly access: Access;
}

export const STORE_FLAGS: Command["flags"] = { store: { type: "string" }, tenant: { type: "string" } };

/** Never calls `ready()`, which would prune by the default limits rather than the app's. */
export async function withStore<T>(invocation: Invocation, work: (store: OpenStore) => Promise<T>): Promise<T> {
  const [store, tenantId] = [stringFlag(invocation, "store"), stringFlag(invocation, "tenant")];
  if (store === undefined) throw new UsageError("--store FILE is missing. It may also be a postgres:// URL.");
  const isDatabase = /^\s*postgres(ql)?:/i.test(store);
  // The runtime judges the location first, so that a URL is refused as one and its password isn't printed.
  const runtime = createRuntime({
    store: isDatabase ? `${store.trim()}${store.includes("?") ? "&" : "?"}create=false` : store,
  });
  try {
    if (
      !isDatabase &&
      !statSync(/^file:/i.test(store) ? new URL(store) : resolve(store), { throwIfNoEntry: false })?.size
    ) {
      throw new ToolbayError("store_unavailable", `There is no store at ${store}. Give the app's \`store\` file.`);
    }
    const journal = internalsOf(runtime) as RuntimeInternals;
    return await work({ runtime, journal, access: tenantId === undefined ? {} : { tenantId } });
  } finally {
    await runtime.close();
  }
}

/** Characters that a terminal acts on, or draws as nothing. A line break in JSON text is only ever layout. */
const UNSEEN = /(?!\n)[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** JSON in which every character can be seen. */
export function visibleJson(value: unknown, indent?: number): string {
  const escapes = (unseen: string): string =>
    unseen.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return JSON.stringify(value, undefined, indent).replace(UNSEEN, escapes);
}

/** A name for a column: quoted unless it is plain, so that it can't pass for several cells, and cut if it is long. */
export function cell(text: string | undefined): string {
  if (text === undefined) return "-";
  return /^[\w.:@/+-]{1,128}$/.test(text) ? text : preview(text, 60);
}

/** JSON on one line, which says so if it had to be cut. */
export function preview(value: unknown, length = 120): string {
  const json = visibleJson(value);
  return json.length <= length ? json : `${json.slice(0, length).toWellFormed()}… (${json.length - length} more)`;
}

export function time(unixMs: number): string {
  const date = new Date(unixMs);
  return Number.isNaN(date.getTime()) ? "never" : date.toISOString().replace(/\.\d+/, "");
}

/** `pending` covers calls with and without a yes, which an operator must be able to tell apart. */
export function standing({ status, decision }: Entry): string {
  return status === "pending" && decision ? "pending (approved)" : status;
}

/** The arguments that run. */
export function inputOf(entry: Entry): unknown {
  return "editedInput" in entry ? entry.editedInput : entry.input;
}
