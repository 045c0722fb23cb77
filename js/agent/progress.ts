// The state of an ask, which each step of the loop replaces.

import type { ModelMessage } from "ai";
import type { Usage } from "../define/context.js";
import { misuse, ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { skillNames } from "../define/skill.js";
import { checkCallOptions } from "../runtime/options.js";
import type { ModelProvider } from "../runtime/provider-types.js";
import type { CallOptions } from "../runtime/types.js";
import { NO_USAGE } from "../runtime/usage.js";
import { newId } from "../shared/ids.js";
import { fromJson, toJson } from "./message-json.js";
import { isMessage } from "./transcript.js";
import type { AgentState, ApprovalMode, AskOptions, StopReason } from "./types.js";

const FORMAT = 1;

export type Identity = Pick<CallOptions, "tenantId" | "userId" | "sessionId"> & { readonly runId: string };

/** A call as the model made it, with an id that the conversation has only once. */
export interface ModelCall {
  readonly name: string;
  readonly arguments: string;
  readonly callId: string;
  /** Distinguishes its turn from those of other conversations that share a session or a run, and may have the same id. */
  readonly turn?: string | undefined;
  /** Whose schemas the model was sent. The ask may be continued with another model. */
  readonly provider?: ModelProvider | undefined;
}

export type Next =
  | { readonly is: "ask" }
  /** The last message holds these calls, and they have no answers yet. */
  | { readonly is: "call"; readonly calls: readonly ModelCall[] }
  /** Like `ask`, but only if there is something for the model to answer. */
  | { readonly is: "wait" }
  | { readonly is: "stop"; readonly reason: StopReason };

/** It is stored: fields may be added, never changed. */
export interface Progress {
  readonly identity: Identity;
  readonly skills?: readonly string[] | undefined;
  readonly system?: string | undefined;
  readonly approval?: ApprovalMode | undefined;
  readonly maxSteps?: number | undefined;
  /** Whether the ask was given an `onToolCall`, which it must not lose by being continued. */
  readonly guarded: boolean;
  /** Whether the app gave neither a session nor a run, so that the ask shares its user's trust. */
  readonly isUnlinked?: boolean | undefined;
  readonly messages: readonly ModelMessage[];
  readonly text: string;
  readonly steps: number;
  readonly usage: Usage;
  readonly next: Next;
}

export function beginProgress(messages: readonly ModelMessage[], options: AskOptions, next: Next): Progress {
  const { tenantId, userId, sessionId, runId = newId("run"), onToolCall } = checkCallOptions(options);
  const { system, approval, maxSteps } = options;
  return {
    identity: { tenantId, userId, sessionId, runId },
    skills: skillNames(options.skills),
    system,
    approval,
    // JSON has no Infinity.
    maxSteps: maxSteps && Math.min(maxSteps, Number.MAX_SAFE_INTEGER),
    guarded: onToolCall !== undefined,
    isUnlinked: (sessionId ?? options.runId) === undefined,
    messages,
    text: "",
    steps: 0,
    usage: NO_USAGE,
    next,
  };
}

export function writeState(progress: Progress): AgentState {
  return JSON.parse(JSON.stringify({ format: FORMAT, ...progress, messages: progress.messages.map(toJson) }));
}

export function readState(state: unknown): Progress {
  if (isObject(state)) refuseLater("The state", state.format, FORMAT);
  if (!isObject(state) || state.format !== FORMAT || !isProgress(state)) {
    throw misuse("This isn't the state of an ask. Pass result.state as it was given, or its JSON.");
  }
  const { tenantId, userId, sessionId } = checkCallOptions(state.identity);
  const identity = { tenantId, userId, sessionId, runId: state.identity.runId };
  return { ...state, identity, messages: state.messages.map(fromJson) };
}

export function refuseLater(what: string, format: unknown, known: number): void {
  if (typeof format !== "number" || format <= known) return;
  throw new ToolbayError("unsupported", `${what} has format ${format}, from a later Toolbay. Upgrade to open it.`);
}

function isProgress(state: object): state is Progress {
  const { identity, messages, text, steps, usage, next } = state as Record<string, unknown>;
  return (
    isObject(identity) &&
    typeof identity.runId === "string" &&
    Array.isArray(messages) &&
    messages.every(isMessage) &&
    typeof text === "string" &&
    Number.isInteger(steps) &&
    isObject(usage) &&
    isObject(next) &&
    (next.is === "call" ? Array.isArray(next.calls) : ["ask", "wait", "stop"].includes(next.is as string))
  );
}
