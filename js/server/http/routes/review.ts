// What a person needs around a decision: all that is known of a call, a look at an edit, and settling an unknown outcome.

import { readState } from "../../../agent/progress.js";
import type { Outcome } from "../../../define/context.js";
import { ToolError } from "../../../define/errors.js";
import { reportQuotaToTenant } from "../../../runtime/quota-report.js";
import { awaitsDecision } from "../../../runtime/status.js";
import type { CallResult } from "../../../runtime/types.js";
import { ifNotFound, ifUnavailable } from "../../../shared/errors.js";
import { stringifyExactly } from "../../../shared/exact-json.js";
import { serialize } from "../../../values/serialize.js";
import { reaches } from "../../auth/authenticate.js";
import type { ApiKey } from "../../auth/keys.js";
import type { Summary } from "../../calls/timeline.js";
import { notFound, Refusal } from "../errors.js";
import { deciderOf } from "./approvals.js";
import { findCall, replyOf } from "./calls.js";
import { get, post, type Route, type Services } from "./route.js";

/** What the user asked for, while the call's queued run lasts. */
async function promptOf(key: ApiKey, { runId }: Summary, { runs }: Services): Promise<string | undefined> {
  const saved = runId && (await runs.store.states.load({ tenantId: key.tenantId, id: runId }).catch(ifUnavailable));
  if (!saved) return undefined;
  const { identity, messages } = readState(saved.value.state);
  const content = reaches(key, identity) ? messages.find(({ role }) => role === "user")?.content : undefined;
  return typeof content === "string" ? content : undefined;
}

/** The quotas that hold a call. `cost` is the path of its amount in the input, or 1, unless a function gives it. */
function quotasOf({ heldFor = [], tenantId, userId, sessionId, runId }: Summary, { runtime, internals }: Services) {
  const holding = runtime.quotas
    .list()
    .filter(({ name }) => heldFor.some((held) => held.gate === "quota" && held.name === name));
  return Promise.all(
    holding.map(async (quota) => {
      const amount = internals.settings.quotas?.find(({ name }) => name === quota.name)?.amount;
      const report = await reportQuotaToTenant(runtime.quotas, quota, { tenantId, userId, sessionId, runId });
      return { ...report, cost: typeof amount === "function" ? undefined : (amount ?? 1) };
    }),
  );
}

/** The size of a value that the model was given only part of, and its URL if it has one. */
function wholeResultOf({ artifact, value, content }: CallResult): { bytes: number; url?: string } | undefined {
  if (artifact || value === undefined) return artifact;
  const json = serialize(value).json ?? "";
  return (typeof value === "string" ? value : json).length > content.length
    ? { bytes: Buffer.byteLength(json) }
    : undefined;
}

function outcomeOf(status: string, note: string | undefined): Outcome {
  if (status === "ok") return { status, value: note ?? "A person checked this call: it took effect." };
  if (status !== "error") throw new Refusal("invalid_argument", 'status must be "ok" or "error".');
  return { status, error: ToolError.failed(note ?? "A person checked this call: it did not take effect.") };
}

export const REVIEW_ROUTES: readonly Route[] = [
  get({
    operationId: "reviewCall",
    path: "/v1/calls/:id/review",
    summary: "A call, with what an approver needs to know of it",
    scopes: ["approve"],
    answer: "Review",
    async handle(incoming, services) {
      const [{ key, id }, { internals, timeline }] = [incoming, services];
      const { tenantId } = key;
      // The call is read first, so that all the rest is at least as new as its status.
      const call = await timeline.find({ tenantId, id });
      const result = await findCall(incoming, services);
      if (!call) throw notFound("call");
      const [stored, prompt, quotas] = await Promise.all([
        internals.calls.review(id, { tenantId }).catch(ifNotFound),
        promptOf(key, call, services),
        awaitsDecision(call) ? quotasOf(call, services) : [],
      ]);
      const written = stored ?? { inputJson: stringifyExactly(call.input ?? null) };
      return { body: { call, ...written, prompt, quotas, result: wholeResultOf(result) } };
    },
  }),
  post({
    operationId: "previewEdit",
    path: "/v1/calls/:id/preview-edit",
    summary: "Complete and check an edit, without deciding the call",
    scopes: ["approve"],
    fields: { input: { kind: "arguments", required: true, description: "Arguments in place of the model's." } },
    answer: "EditPreview",
    async handle(incoming, services) {
      const { id } = await findCall(incoming, services);
      const { tenantId } = incoming.key;
      return { body: await services.internals.calls.previewEdit(id, incoming.body.input, { tenantId }) };
    },
  }),
  post({
    operationId: "resolveCall",
    path: "/v1/calls/:id/resolve",
    summary: "Record what came of a call whose outcome is unknown",
    scopes: ["approve"],
    fields: {
      status: { kind: "name", required: true, description: "ok if it took effect, and error if it didn't." },
      note: { kind: "text", description: "The call's value, or its error's message. It reaches the model." },
    },
    answer: "CallResult",
    async handle(incoming, services) {
      const [{ key, body }, { id }] = [incoming, await findCall(incoming, services)];
      const { tenantId } = key;
      const outcome = outcomeOf(body.status, body.note);
      const result = await services.runtime.resolve(id, outcome, { tenantId, by: deciderOf(key) });
      await services.afterDecision({ tenantId, id });
      return replyOf(result);
    },
  }),
];
