import { APPROVAL_ROUTES } from "./approvals.js";
import { CALL_ROUTES } from "./calls.js";
import { QUOTA_ROUTES } from "./quotas.js";
import { REVIEW_ROUTES } from "./review.js";
import type { Route } from "./route.js";
import { RUN_ROUTES } from "./runs.js";
import { STANDING_ROUTES } from "./standing.js";

/** Every route under `/v1`. */
export const ROUTES: readonly Route[] = [
  ...CALL_ROUTES,
  ...APPROVAL_ROUTES,
  ...REVIEW_ROUTES,
  ...STANDING_ROUTES,
  ...QUOTA_ROUTES,
  ...RUN_ROUTES,
];
