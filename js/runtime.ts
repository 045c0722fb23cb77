// The runtime that apps hold. Each method starts a task in the core and waits for its answer.

import { Bridge } from "./bridge/bridge.js";
import { call } from "./bridge/call.js";
import { events } from "./bridge/events.js";
import { attempt, type Report } from "./bridge/native.js";
import { beginOperation } from "./bridge/operation.js";
import { asEnvelope, reportOutcome } from "./bridge/report.js";
import { RUNTIME } from "./define/brand.js";
import { ToolbayError } from "./define/errors.js";
import type { RuntimeInternals } from "./internals.js";
import { readRuntimeOptions, refuseUnknown } from "./options.js";
import { createProvider } from "./provider.js";
import { register } from "./register.js";
import type { Access, CallResult, Placed, Runtime, RuntimeOptions, ToolEntry } from "./runtime-types.js";
import { argumentText } from "./values/arguments.js";

/** Makes a runtime. It does no I/O, and throws only for a bad definition. */
export function createRuntime<const Tools extends readonly ToolEntry[] = readonly ToolEntry[]>(
  options: RuntimeOptions<Tools> = {},
): Runtime<Placed<Tools[number]>> {
  const { config, hooks, storage } = readRuntimeOptions(options);
  const bridge = new Bridge(config, hooks, storage);
  for (const tool of options.tools ?? []) register(bridge, tool);

  const operate = async <Answer>(
    method: string,
    id: unknown,
    access: Access | undefined,
    fields = {},
    outcome?: Report,
  ): Promise<Answer> => beginOperation<Answer>(bridge, { method, id, ...fields }, access, outcome).go();

  const runtime: Runtime = {
    call: (request, options) => call(bridge, request, options) as never,
    provider: (name, options) => createProvider(bridge, name, options?.strict === true),

    get: (id, access) => operate("get", id, access),
    wait: (id, access) => operate("wait", id, access),
    cancel: (id, access) => operate("cancel", id, access),
    events: (id, access) => events(bridge, id, access),
    on(type, listener) {
      if (typeof listener !== "function") throw new ToolbayError("invalid_argument", "on takes a type and a function.");
      return bridge.on(String(type), listener as never);
    },

    resume: (id, options) => operate("resume", id, options),
    async resolve(id, outcome, options) {
      if (!asEnvelope(bridge, outcome)) {
        throw new ToolbayError("invalid_argument", 'resolve takes an outcome, such as { status: "ok", value }.');
      }
      return operate("resolve", id, options, { by: options?.by }, reportOutcome(bridge, outcome).report);
    },
    approvals: {
      list: (access) => operate("approvals", "", access),
      async approve(id, options) {
        refuseUnknown("approve", options, "by", "input", "resume", "locals", "signal");
        const input = options?.input === undefined ? undefined : argumentText(options.input);
        const decided = await operate<CallResult>("approve", id, options, { by: options?.by, input });
        return options?.resume ? runtime.resume(id, options) : decided;
      },
      async deny(id, options) {
        refuseUnknown("deny", options, "by", "reason");
        return operate("deny", id, options, { by: options?.by, reason: options?.reason });
      },
    },

    tools: {
      register: (tool) => register(bridge, tool),
      list: () => JSON.parse(bridge.native.listTools(bridge.host)),
    },
    artifacts: { read: (url, access) => operate("readArtifact", url, access) },

    async ready() {
      await operate("ready", "", undefined);
    },
    async close(options) {
      const graceMs = typeof options?.graceMs === "number" ? Math.ceil(options.graceMs) : options?.graceMs;
      await operate("close", "", undefined, { graceMs });
    },
  };
  const internals: Pick<RuntimeInternals, "check" | "records" | "record"> = {
    check: (provider, strict) => JSON.parse(attempt((addon) => addon.checkTools(bridge.host, provider, strict))),
    records: (query, access) => operate("records", "", access, query),
    record: (id, access) => operate("record", id, access),
  };
  return Object.defineProperty(runtime, RUNTIME, { value: internals }) as never;
}
