import { get, post, type Route } from "./route.js";

export const STANDING_ROUTES: readonly Route[] = [
  get({
    operationId: "listStandingApprovals",
    path: "/v1/standing-approvals",
    summary: "The standing approvals that are in force, oldest first",
    scopes: ["approve"],
    limit: [200, 1000],
    filtered: true,
    answer: "StandingApprovals",
    async handle({ filter, limit }, { runtime }) {
      const standing = await runtime.approvals.standing.list(filter);
      return { body: { standingApprovals: standing.slice(0, limit), total: standing.length } };
    },
  }),
  post({
    operationId: "revokeStandingApproval",
    path: "/v1/standing-approvals/:id/revoke",
    summary: "Revoke a standing approval",
    scopes: ["approve"],
    fields: {},
    answer: "StandingApproval",
    async handle({ key: { tenantId, userId }, id }, { runtime }) {
      return { body: await runtime.approvals.standing.revoke(id, { tenantId, ...(userId && { userId }) }) };
    },
  }),
];
