import type { Quota, Quotas } from "./quotas.js";

/** A quota's settings, and how much of it one caller has used. */
export interface QuotaReport extends Quota {
  readonly used?: number;
}

/** One with `sameInput` has no one sum, and so no `used`. */
export async function reportQuota(
  quotas: Quotas,
  quota: Quota,
  identity: Parameters<Quotas["usage"]>[1],
): Promise<QuotaReport> {
  return quota.sameInput ? quota : { ...quota, ...(await quotas.usage(quota.name, identity)) };
}

/** As `reportQuota`, for a reader who belongs to one tenant, whom the sum of all would tell of the others. */
export async function reportQuotaToTenant(
  ...[quotas, quota, identity]: Parameters<typeof reportQuota>
): Promise<QuotaReport> {
  return quota.per === "all" ? quota : reportQuota(quotas, quota, identity);
}
