import { reportQuotaToTenant } from "../../../runtime/quota-report.js";
import { userOf } from "../../auth/authenticate.js";
import { get, type Route } from "./route.js";

export const QUOTA_ROUTES: readonly Route[] = [
  get({
    operationId: "listQuotas",
    path: "/v1/quotas",
    summary: "The quotas, and how much of each a caller has used",
    scopes: ["call", "approve"],
    filtered: true,
    answer: "Quotas",
    async handle({ key, filter }, { runtime: { quotas } }) {
      const identity = {
        ...filter,
        userId: key.scopes.includes("approve") ? filter.userId : userOf(key, filter.userId),
      };
      const reports = quotas.list().map((quota) => reportQuotaToTenant(quotas, quota, identity));
      return { body: { quotas: await Promise.all(reports) } };
    },
  }),
];
