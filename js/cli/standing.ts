// The parts of `toolbay approvals` that give, list and revoke standing approvals.

import type { Remember, StandingApproval } from "../runtime/approval-types.js";
import { cell, preview, table, time } from "../shared/terminal.js";
import { expectArguments, type Invocation, numberFlag, type Output, UsageError } from "./command.js";
import { withStore } from "./store.js";

export const REMEMBER_FLAGS = ["remember", "same", "for"];
const MOST_SECONDS = 100 * 365 * 24 * 60 * 60;

export function rememberOf(invocation: Invocation): Remember | undefined {
  const { remember: per, same } = invocation.values;
  const [isAny, seconds] = [invocation.switches.has("any-input"), numberFlag(invocation, "for", 1, MOST_SECONDS)];
  if (per === undefined && same === undefined && seconds === undefined && !isAny) return undefined;
  if (per !== "session" && per !== "user") throw new UsageError("Give --remember session or --remember user.");
  if (isAny && same !== undefined) throw new UsageError("Give either --same or --any-input, not both.");
  return { per, same: isAny ? [] : same?.split(",").map((field) => field.trim()), forMs: seconds && seconds * 1000 };
}

export async function listStanding(invocation: Invocation): Promise<Output> {
  expectArguments(invocation);
  const standing = await withStore(invocation, ({ runtime, access }) => runtime.approvals.standing.list(access));
  if (standing.length === 0) return { json: standing, text: "There is no standing approval." };
  const heading = ["ID", "TENANT", "USER", "SESSION", "TOOL", "BY", "EXPIRES", "ARGUMENTS"];
  return { json: standing, text: table([heading, ...standing.map(rowOf)]) };
}

function rowOf({ id, tenantId, userId, sessionId, name, by, expiresAt, same, input }: StandingApproval): string[] {
  const covered =
    same?.length === 0 ? "any" : `${same ? `any with the same ${same.map(cell)}: ` : ""}${preview(input)}`;
  return [id, ...[tenantId, userId, sessionId, name, by].map(cell), time(expiresAt ?? Infinity), covered];
}

export async function revoke(invocation: Invocation): Promise<Output> {
  const [id = ""] = expectArguments(invocation, "STANDING_ID");
  const revoked = await withStore(invocation, ({ runtime, access }) => runtime.approvals.standing.revoke(id, access));
  return { json: revoked, text: `Revoked ${id}.` };
}
