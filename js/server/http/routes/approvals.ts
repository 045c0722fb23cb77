import type { Remember } from "../../../runtime/approval-types.js";
import { awaitsDecision } from "../../../runtime/status.js";
import type { CallResult } from "../../../runtime/types.js";
import { codeOf } from "../../../shared/errors.js";
import type { ApiKey } from "../../auth/keys.js";
import { recordOf } from "../../calls/records.js";
import { summaryOf } from "../../calls/timeline.js";
import { Refusal } from "../errors.js";
import type { Attempt } from "../idempotency.js";
import { findCall, replyOf } from "./calls.js";
import { get, post, type Route, type Services } from "./route.js";

export const APPROVE_FIELDS = {
  input: { kind: "arguments", description: "Arguments to run in place of the model's." },
  remember: { kind: "remember", description: "Makes a standing approval, which answers later calls too." },
} as const;
export const DENY_FIELDS = { reason: { kind: "text", description: "It reaches the model." } } as const;

export type Verdict =
  | { readonly approved: true; readonly input: string | undefined; readonly remember: Remember | undefined }
  | { readonly approved: false; readonly reason: string | undefined };

/** A decision's `by`. */
export function deciderOf({ userId, name }: ApiKey): string {
  return userId ?? name;
}

/** Records a decision on a call that the key reaches, and resumes what waited for it. */
export async function decide(
  { key, id, attempt }: { key: ApiKey; id: string; attempt?: Attempt | undefined },
  verdict: Verdict,
  { runtime, internals, afterDecision }: Services,
): Promise<CallResult> {
  const [{ tenantId }, by] = [key, deciderOf(key)];
  const record = await recordOf(internals, { tenantId, id });
  if (!record) throw new Refusal("already_decided", `Call ${id} needed no approval.`);
  if (awaitsDecision(record)) await attempt?.starting(id);
  const deciding = verdict.approved
    ? runtime.approvals.approve(id, { tenantId, by, input: verdict.input, remember: verdict.remember })
    : runtime.approvals.deny(id, { tenantId, by, reason: verdict.reason });
  const result = await deciding.catch(async (error: unknown) => {
    if (attempt?.earlier === undefined || codeOf(error) !== "already_decided") throw error;
    // This request's earlier attempt may have been the one that decided.
    const current = await runtime.get(id, { tenantId });
    if (current.decision?.by !== by || current.decision.approved !== verdict.approved) throw error;
    return current;
  });
  await afterDecision({ tenantId, id });
  return result;
}

export const APPROVAL_ROUTES: readonly Route[] = [
  get({
    operationId: "listApprovals",
    path: "/v1/approvals",
    summary: "The calls that wait for a decision, oldest first",
    scopes: ["approve"],
    limit: [200, 1000],
    filtered: "calls",
    answer: "Approvals",
    async handle({ filter, limit }, { internals }) {
      const options = { order: "oldest", ...filter, limit } as const;
      const scope = { undecided: true, withTotal: true } as const;
      const { calls, total, cursor } = await internals.calls.list(options, scope);
      return { body: { approvals: calls.map(summaryOf), total, cursor } };
    },
  }),
  post({
    operationId: "approveCall",
    path: "/v1/calls/:id/approve",
    summary: "Approve a call, which the server then runs",
    scopes: ["approve"],
    fields: APPROVE_FIELDS,
    answer: "CallResult",
    async handle(incoming, services) {
      await findCall(incoming, services);
      const { input, remember } = incoming.body;
      return replyOf(await decide(incoming, { approved: true, input, remember }, services));
    },
  }),
  post({
    operationId: "denyCall",
    path: "/v1/calls/:id/deny",
    summary: "Deny a call",
    scopes: ["approve"],
    fields: DENY_FIELDS,
    answer: "CallResult",
    async handle(incoming, services) {
      await findCall(incoming, services);
      return replyOf(await decide(incoming, { approved: false, reason: incoming.body.reason }, services));
    },
  }),
];
