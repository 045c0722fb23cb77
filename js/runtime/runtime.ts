// The runtime that apps hold. Each method starts a task in the core and waits for its answer.

import { RUNTIME } from "../define/brand.js";
import { misuse } from "../define/errors.js";
import { checkOptions, passedOn } from "../define/option-rules.js";
import { type Report, wire } from "../native/index.js";
import { argumentText } from "../values/arguments.js";
import { Bridge, type Runnable } from "./bridge/bridge.js";
import { call } from "./bridge/call.js";
import { events } from "./bridge/events.js";
import { beginOperation } from "./bridge/operation.js";
import { asEnvelope, reportOutcome } from "./bridge/report.js";
import { View } from "./bridge/view.js";
import { type CallPage, type ListCallsOptions, readListOptions } from "./call-list.js";
import { documentsOf, lastSaves, storeRequest } from "./documents.js";
import { createFrameworkTools } from "./framework-tools.js";
import { type ListScope, type Place, REVISION, type RuntimeInternals } from "./internals.js";
import { checkCallOptions, readRemember, readRuntimeOptions } from "./options.js";
import { createProvider } from "./provider.js";
import { quotasOf, readQuotas } from "./quotas.js";
import { resultsOf } from "./results.js";
import { searchTools } from "./search.js";
import { begin, inTransaction } from "./transaction.js";
import type { Access, CallResult, Runtime, RuntimeOptions } from "./types.js";

/**
 * The work of `createRuntime`, which is in `environments/`, since only that layer can supply `runnable`.
 * Without `hasAllTools`, a quota may name a tool that isn't there.
 */
export function buildRuntime(options: RuntimeOptions, runnable: Runnable, hasAllTools = true): Runtime {
  const { config, hooks } = readRuntimeOptions(options);
  const view = new View(new Bridge(config, { ...hooks, runnable, quotas: readQuotas(options.quotas) }, options));
  const { tools = [], skills = [], ...settings } = options;
  const runtime = runtimeOf(view, settings);
  for (const tool of tools) view.register(tool);
  for (const skill of skills) runtime.skills.register(skill);
  view.bridge.findTelemetry();
  if (options.quotas && hasAllTools) {
    view.bridge.native.quotas.checkTools(view.runtimeId);
    view.bridge.takeMessages();
  }
  if (options.search && hasAllTools) {
    view.bridge.native.search.checkAlways(view.runtimeId);
    view.bridge.takeMessages();
  }
  return runtime;
}

function runtimeOf(view: View, settings: RuntimeInternals["settings"]): Runtime {
  const { bridge, runtimeId } = view;
  const operate = async <Answer>(
    method: string,
    id: unknown,
    access: Access | undefined,
    fields = {},
    outcome?: Report,
  ): Promise<Answer> => beginOperation<Answer>(view, { method, id, ...fields }, access, outcome).run();

  const listCalls = async (options?: ListCallsOptions, scope?: ListScope) => {
    const operation = { method: "calls.list", id: "", request: { ...readListOptions(options), ...scope } };
    return beginOperation<CallPage>(view, operation, options).run();
  };

  const runtime: Runtime = {
    call: (request, options) => call(view, request, options) as never,
    provider: (name, options) => createProvider(view, name, options ?? {}),

    get: (id, access) => operate("get", id, access),
    wait: (id, access) => operate("wait", id, access),
    cancel: (id, access) => operate("cancel", id, access),
    events: (id, access) => events(view, id, access),
    on(type, listener) {
      if (typeof listener !== "function") throw misuse("on takes a type and a function.");
      return bridge.on(String(type), listener as never);
    },

    resume: (id, options) => operate("resume", id, options),
    async resolve(id, outcome, options) {
      if (!asEnvelope(outcome)) throw misuse('resolve takes an outcome, such as { status: "ok", value }.');
      return operate("resolve", id, options, { by: options?.by }, reportOutcome(bridge, outcome).report);
    },
    calls: { list: (options) => listCalls(options) },
    approvals: {
      list: (access) => operate("approvals.list", "", access),
      async approve(id, options) {
        const input = options?.input === undefined ? undefined : argumentText(options.input);
        const remember = readRemember(options?.remember);
        const decided = await operate<CallResult>("approve", id, options, { by: options?.by, input, remember });
        const { by: _by, input: _input, remember: _remember, resume, ...others } = options ?? {};
        return resume ? runtime.resume(id, others) : decided;
      },
      deny: (id, options) => operate("deny", id, options, { by: options?.by, reason: options?.reason }),
      standing: {
        list: (access) => operate("standing.list", "", access),
        revoke: (id, access) => operate("standing.revoke", id, access),
      },
    },

    begin: async (options) => (await begin(view, "begin", options)).transaction,
    transaction: (work, options) => inTransaction(view, work, options),
    recover: (access) => operate("recover", "", access),
    outbox: {
      list: (access) => operate("outbox.list", "", access),
      retry: (access) => operate("outbox.retry", "", access),
      async discard(effect, access) {
        const [id, ...named] = [effect?.transactionId, effect?.channel, effect?.key];
        if ([id, ...named].some((field) => typeof field !== "string")) {
          throw misuse("outbox.discard takes an effect, as outbox.list gives it.");
        }
        await operate("outbox.discard", id, access, { effect: named });
      },
    },

    tools: {
      register: (tool) => view.register(tool),
      replace: (tool) => view.register(tool, true),
      unregister: (name) => view.unregister(name),
      list: () => JSON.parse(bridge.native.tools.list(runtimeId)),
      search: (query, options) => searchTools(view, query, options),
    },
    skills: {
      register: (skill) => bridge.native.tools.registerSkill(runtimeId, wire(skill ?? null)),
      list: () => JSON.parse(bridge.native.tools.listSkills(runtimeId)),
    },
    quotas: quotasOf(bridge),
    artifacts: { read: (url, access) => operate("artifacts.read", url, access) },

    async ready() {
      await Promise.all([operate("ready", "", undefined), view.readyTools()]);
    },
    async close(options) {
      if (options !== undefined) checkOptions("close", options, passedOn("graceMs"));
      const graceMs = typeof options?.graceMs === "number" ? Math.ceil(options.graceMs) : options?.graceMs;
      await operate("close", "", undefined, { graceMs, keepStore: true });
      await lastSaves(bridge);
      await operate("close", "", undefined, { graceMs: 0 });
      await Promise.all([...bridge.closers.values()].map((close) => close()));
    },
  };
  const internals: RuntimeInternals = {
    revision: REVISION,
    tools: {
      check: (provider, strict) => JSON.parse(bridge.native.providers.check(runtimeId, provider, strict)),
      mayPark: (name) => bridge.native.tools.mayPark(runtimeId, name),
      isParallel: (name) => bridge.native.tools.isParallel(runtimeId, name),
      definitions: () => [...view.tools.values()],
      watch(watcher) {
        bridge.toolWatchers.add(watcher);
        return () => void bridge.toolWatchers.delete(watcher);
      },
    },
    calls: {
      records: (query, access) => operate("records", "", access, query),
      record: (id, access) => operate("record", id, access),
      item: (id, access) => operate("item", id, access),
      list: listCalls,
      setKey: (id, keyId) => operate("setKey", id, { allTenants: true }, { keyId }),
      review: (id, access) => operate("review", id, access),
      previewEdit: (id, input, access) => operate("previewEdit", id, access, { input }),
      checkAccess: (access) => bridge.native.operations.checkAccess(runtimeId, wire(access)),
      queue() {
        const { createQueue, takePlace, markRepeat, releasePlace } = bridge.native.framework;
        const queue = createQueue();
        const take = (): Place => {
          const handle = takePlace(queue);
          return { handle, release: () => releasePlace(handle), markRepeat: (id) => markRepeat(handle, id) };
        };
        return { take };
      },
      resume: (id, { place, ...options }) => operate("resume", id, options, { place }),
      endSession: ({ tenantId, sessionId }) => operate("endSession", sessionId, { tenantId }),
    },
    trust: {
      distrust: async ({ tenantId, userId, sessionId, runId }) =>
        storeRequest(bridge, { distrust: checkCallOptions({ tenantId, userId, sessionId, runId }) }),
      ofUser: ({ tenantId, userId }) => storeRequest(bridge, { trust: { tenantId, userId } }),
    },
    view: (options) => runtimeOf(new View(bridge, view, options), settings),
    guidance: view.guidance,
    model: { generate: view.generate, parked: bridge.parkedModels },
    frameworkTools: (provider, strict) => createFrameworkTools(view, provider, strict),
    results: resultsOf(view),
    documents: documentsOf(bridge),
    settings,
  };
  return Object.defineProperty(runtime, RUNTIME, { value: internals });
}
