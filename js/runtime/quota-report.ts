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
