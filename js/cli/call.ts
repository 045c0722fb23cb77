import { accessOf } from "../runtime/access.js";
import { internalsOf } from "../runtime/internals.js";
import { awaitedCalls } from "../runtime/scripts.js";
import { awaitsDecision } from "../runtime/status.js";
import type { CallResult, Runtime } from "../runtime/types.js";
import { printable } from "../shared/terminal.js";
import { serialize } from "../values/serialize.js";
import { type Command, expectArguments, type Flags, valueFlags } from "./command.js";
import { readArguments } from "./input.js";
import { gatewayStoreOf } from "./location.js";
import { withRuntime } from "./module.js";

export const flags: Flags = { approve: { type: "boolean" }, ...valueFlags("tenant", "user", "session") };

export const run: Command["run"] = async (invocation) => {
  const [module = "", name = "", given = "{}"] = expectArguments(invocation, "MODULE", "NAME", "[ARGS]");
  const { tenant: tenantId, user: userId, session: sessionId } = invocation.values;
  const store = gatewayStoreOf(invocation, module);

  const call = async (runtime: Runtime): Promise<CallResult> => {
    const text = await readArguments(given, internalsOf(runtime).settings.limits?.argumentBytes);
    // The warning about parking in memory is for apps. Here, a call that stays parked is explained below.
    process.removeAllListeners("warning");
    process.on("warning", (warning: Error & { code?: string }) => {
      if (warning.code !== "TOOLBAY_MEMORY_STORE")
        process.stderr.write(`${warning.name}: ${printable(warning.message)}\n`);
    });
    let result = await runtime.call({ name, arguments: text }, { tenantId, userId, sessionId });
    const access = accessOf({ tenantId });
    while (invocation.switches.has("approve")) {
      const undecided = [result, ...(await awaitedCalls(runtime, result, access))].filter(awaitsDecision);
      if (undecided.length === 0) break;
      for (const { id } of undecided) await runtime.approvals.approve(id, { ...access, by: "toolbay call" });
      result = await runtime.resume(result.id, access);
    }
    return result.status === "running" ? runtime.wait(result.id, access) : result;
  };
  const result = await withRuntime(module, call, { store });
  if (result.status !== "ok" && !invocation.switches.has("json"))
    process.stderr.write(`toolbay: ${printable(explain(result))}\n`);
  return { json: asJson(result), text: result.content, failed: result.status !== "ok" };
};

/** Whoever runs the CLI is the app, so they get the error in its original wording too. */
function explain({ status, error, content, waitingFor }: CallResult): string {
  if (!error && waitingFor) return "the script waits for calls that need approval. Add --approve to give it.";
  if (!error) return "the call needs approval and has not run. Add --approve to give it.";
  const heading = error.code === status ? status : `${status} (${error.code})`;
  return error.message === content ? heading : `${heading}: ${error.message}`;
}

function asJson({ value, error, media, ...result }: CallResult): object {
  const { cause: _cause, ...stated } = error ?? {};
  return {
    ...result,
    value: value === undefined ? undefined : JSON.parse(serialize(value).json ?? "null"),
    error: error && stated,
    media: media.map(({ type, bytes }) => ({ type, bytes: bytes.byteLength })),
  };
}
