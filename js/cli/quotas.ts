import { accessOf } from "../runtime/access.js";
import { internalsOf } from "../runtime/internals.js";
import { type QuotaReport, reportQuota } from "../runtime/quota-report.js";
import type { Runtime } from "../runtime/types.js";
import { cell, table } from "../shared/terminal.js";
import { type Command, expectArguments, type Flags, UsageError, valueFlags } from "./command.js";
import { absolute, gatewayStoreOf, serviceStoreOf, storeName, withStoreAt } from "./location.js";
import { withRuntime } from "./module.js";

export const flags: Flags = valueFlags("store", "tenant", "user", "session", "run");

export const run: Command["run"] = async (invocation) => {
  const [module = ""] = expectArguments(invocation, "MODULE");
  const { store: given, tenant: tenantId, user: userId, session: sessionId, run: runId } = invocation.values;
  const storage = { store: gatewayStoreOf(invocation, module) };
  // As under `toolbay serve`, this is how the module's runtime learns of the store.
  process.env.TOOLBAY_STORE = absolute(serviceStoreOf(invocation).store);

  const report = async (runtime: Runtime): Promise<QuotaReport[]> => {
    const [quotas, { store }] = [runtime.quotas.list(), internalsOf(runtime).settings];
    if (quotas.length === 0) return [];
    if (store === undefined) throw new UsageError(`${module} has no store, so only its own process knows its charges.`);
    if (given !== undefined && absolute(given) !== absolute(store)) {
      throw new UsageError(`${module} makes its own runtime, which doesn't use ${storeName(given)}.`);
    }
    // A store that was made by mistake would show that nothing has been used.
    await withStoreAt(store, { create: false }, (other) => other.approvals.list(accessOf({ tenantId })));
    return Promise.all(
      quotas.map((quota) => reportQuota(runtime.quotas, quota, { tenantId, userId, sessionId, runId })),
    );
  };
  const reports = await withRuntime(module, report, storage);
  const heading = ["QUOTA", "PER", "USED", "MAX", "WINDOW", "OVER", "TOOLS"];
  return { json: reports, text: reports.length > 0 ? table([heading, ...reports.map(row)]) : "There are no quotas." };
};

function row({ name, per, sameInput, used, max, windowMs, over = "deny", tools = ["*"] }: QuotaReport): string[] {
  const window = windowMs === undefined ? "-" : `${windowMs / 1000} s`;
  return [name, sameInput ? `${per}, input` : per, String(used ?? "-"), String(max), window, over, cell(tools.join())];
}
