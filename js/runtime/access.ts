// Limits the runtime's methods to one caller's calls.

import { native } from "../native/index.js";
import { internalsOf } from "./internals.js";
import { readAccess } from "./options.js";
import type { Access, CallOptions, Runtime } from "./types.js";

export type Owner = Pick<CallOptions, "tenantId" | "userId" | "sessionId">;

export function tenantOf(owner: Pick<Owner, "tenantId">): string {
  return owner.tenantId ?? native().DEFAULT_TENANT;
}

/** Limits a method to the caller's tenant. Leaving the tenant out would be operator access. */
export function accessOf(owner: Pick<Owner, "tenantId">): { readonly tenantId: string } {
  return { tenantId: tenantOf(owner) };
}

/** Limits a method to the caller's own calls. The run is left out, as a conversation may have many. */
export function ownAccess(owner: Owner): Access {
  return { tenantId: tenantOf(owner), userId: owner.userId, sessionId: owner.sessionId };
}

/** Checks the `Access` of one of the agent's methods by the rules of the runtime's. `others` are its other options. */
export function checkAccess(runtime: Runtime, method: string, options: Access, ...others: string[]): Access {
  const access = readAccess(method, options, ...others);
  internalsOf(runtime).calls.checkAccess(access);
  return access;
}

/** Whether an owner matches every key of a checked access, in which `""` stands for none. */
export function reaches(access: Access, owner: Owner & Pick<CallOptions, "runId">): boolean {
  const matches = (key: "userId" | "sessionId" | "runId"): boolean =>
    access[key] === undefined || access[key] === (owner[key] ?? "");
  const tenantId = tenantOf(owner);
  return (access.tenantId ?? tenantId) === tenantId && matches("userId") && matches("sessionId") && matches("runId");
}
