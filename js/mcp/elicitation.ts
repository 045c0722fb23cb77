// Asks the client's user to approve a parked call. The runtime's record stays the authority: an answer only decides that record.

import { randomBytes, randomUUID } from "node:crypto";
import {
  createRequestStateCodec,
  type ElicitRequest,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  type RequestStateCodec,
} from "@modelcontextprotocol/server";
import type { FrameworkCall } from "../runtime/internals.js";
import type { CallOptions, ToolCall } from "../runtime/types.js";
import { visibleJson } from "../shared/terminal.js";
import { digestOf } from "../values/json.js";
import type { Exchange } from "./exchange.js";

const ANSWER_SECONDS = 600;
/** Nobody reads more in a dialogue, and nobody should approve what they weren't shown. */
const MAX_SHOWN_CHARS = 16_384;
const KEY = "approval";

/** `undefined` is no decision, which leaves the call parked. */
export type Answer = "yes" | "no" | undefined;

export type Question = ElicitRequest;

/** The question about a call, if this client can show it. */
export function questionFor({ name, input, trust }: ToolCall, { capabilities }: Exchange): Question | undefined {
  const { elicitation } = capabilities;
  const shown = visibleJson(input, 2);
  if (!elicitation || (elicitation.url && !elicitation.form) || shown.length > MAX_SHOWN_CHARS) return undefined;
  const caution = trust === "untrusted" ? "The model had read outside content before it made this call.\n" : "";
  const params: ElicitRequest["params"] = {
    message: `${caution}Run ${name} with these arguments?\n${shown}`,
    // Some clients accept a form with no fields without showing it.
    requestedSchema: {
      type: "object",
      properties: { approve: { type: "boolean", title: "Approve", default: false } },
      required: ["approve"],
    },
  };
  return { method: "elicitation/create", params };
}

function answerIn(responses: Record<string, unknown> | undefined): Answer {
  const response = inputResponse(responses, KEY);
  if (response.kind !== "elicit" || response.action === "cancel") return undefined;
  if (response.action === "decline" || response.content?.approve === false) return "no";
  return response.content?.approve === true ? "yes" : undefined;
}

/** Asks a client of the `initialize` era, within its request. */
export async function askNow(question: Question, { context: { mcpReq } }: Exchange): Promise<Answer> {
  const options = { signal: mcpReq.signal, timeout: ANSWER_SECONDS * 1000 };
  const response = await mcpReq.send(question, options).catch(() => undefined);
  return answerIn({ [KEY]: response });
}

/** A digest of the caller and the call, which doesn't depend on the order of keys. */
function fingerprintOf(call: FrameworkCall, { tenantId, userId, sessionId }: CallOptions): string {
  try {
    return digestOf([tenantId, userId, sessionId, call.name, call.arguments ?? {}]);
  } catch {
    // Arguments that are too deep to write match no other call.
    return randomUUID();
  }
}

/** Asks a stateless client, which repeats its request with the answer and the `requestState` that it was given. */
export class SignedQuestions {
  readonly #codec: RequestStateCodec<{ id: string; fingerprint: string }>;

  constructor(secret: string | undefined) {
    this.#codec = createRequestStateCodec({ key: secret ?? randomBytes(32), ttlSeconds: ANSWER_SECONDS });
  }

  async ask(question: Question, id: string, call: FrameworkCall, caller: CallOptions): Promise<InputRequiredResult> {
    const requestState = await this.#codec.mint({ id, fingerprint: fingerprintOf(call, caller) });
    return inputRequired({ inputRequests: { [KEY]: question }, requestState });
  }

  /** The answer that a request carries. State that is forged, expired, or from another call or caller counts as none. */
  async answered(
    { context }: Exchange,
    call: FrameworkCall,
    caller: CallOptions,
  ): Promise<{ id: string; answer: Answer } | undefined> {
    const state = context.mcpReq.requestState();
    if (typeof state !== "string") return undefined;
    const asked = await this.#codec.verify(state, context).catch(() => undefined);
    if (asked?.fingerprint !== fingerprintOf(call, caller)) return undefined;
    return { id: asked.id, answer: answerIn(context.mcpReq.inputResponses) };
  }
}
