// The runtime that apps hold. Each method starts a task in the core and waits for its answer.

import { Bridge } from "./bridge/bridge.js";
import { attempt, Extra, type Report, wire } from "./bridge/native.js";
import { ACCEPTED, asEnvelope, reportOutcome } from "./bridge/report.js";
import { Task } from "./bridge/task.js";
import { held, RUNTIME } from "./define/brand.js";
import { ToolbayError } from "./define/errors.js";
import { checkCallOptions, identityJson, readRuntimeOptions, tenantOf } from "./options.js";
import { createProvider } from "./provider.js";
import { register } from "./register.js";
import type {
  Access,
  CallEvent,
  CallOptions,
  CallRequest,
  CallResult,
  Placed,
  Runtime,
  RuntimeOptions,
  ToolEntry,
} from "./runtime-types.js";
import { argumentText } from "./values/arguments.js";

/** What the CLI asks of a runtime beyond its public methods, whichever copy of Toolbay made it. */
export interface RuntimeInternals {
  /** What a provider would refuse or lose. */
  check(provider: string, strict: boolean): unknown;
  /** The store's records, oldest first. `limit` keeps the newest. */
  records(
    query: { readonly status?: string | undefined; readonly limit?: number | undefined },
    access?: Access,
  ): Promise<unknown[]>;
  record(id: string, access?: Access): Promise<unknown>;
}

export function internalsOf(runtime: unknown): RuntimeInternals | undefined {
  return held(runtime, RUNTIME);
}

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
        const input = options?.input === undefined ? undefined : argumentText(options.input);
        const decided = await operate<CallResult>("approve", id, options, { by: options?.by, input });
        return options?.resume ? runtime.resume(id, options) : decided;
      },
      deny: (id, options) => operate("deny", id, options, { by: options?.by, reason: options?.reason }),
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
  const internals: RuntimeInternals = {
    check: (provider, strict) => JSON.parse(attempt((addon) => addon.checkTools(bridge.host, provider, strict))),
    records: (query, access) => operate("records", "", access, query),
    record: (id, access) => operate("record", id, access),
  };
  return Object.defineProperty(runtime, RUNTIME, { value: internals }) as never;
}

/** Not an async function: on this path, each extra promise shows in the benchmark. */
function call(bridge: Bridge, request: CallRequest, given: CallOptions | undefined): Promise<CallResult> {
  let options: CallOptions;
  let name: string;
  let callId: string | undefined;
  try {
    if (typeof request !== "object" || request === null) {
      throw new ToolbayError("invalid_argument", "call takes the model's call, as in { name, arguments }.");
    }
    options = checkCallOptions(given);
    name = typeof request.name === "string" ? request.name : "";
    callId =
      typeof request.callId === "string" || typeof request.callId === "number" ? String(request.callId) : undefined;
  } catch (misuse) {
    return Promise.reject(misuse);
  }

  const task = new Task<CallResult>(bridge, options);
  let { extras } = task;
  let text: string;
  try {
    text = argumentText(request.arguments);
    if (typeof request.arguments !== "string") extras |= Extra.Parsed;
  } catch (error) {
    const { code = "invalid_input", message } = error as Partial<ToolbayError>;
    text = wire({ code, message });
    extras |= Extra.Unwritable;
  }
  if (!(extras & Extra.Unwritable) && task.tryShortCut(name, text, (extras & Extra.Parsed) !== 0, callId))
    return task.answer;
  bridge.native.beginCall(bridge.host, task.token, name, text, callId, extras, identityJson(options));
  return task.go();
}

function beginOperation<Answer>(
  bridge: Bridge,
  operation: { method: string; id: unknown },
  access: (Access & CallOptions) | undefined,
  outcome: Report = ACCEPTED,
): Task<Answer> {
  if (typeof operation.id !== "string")
    throw new ToolbayError("invalid_argument", "Pass the id as a string, as in result.id.");
  const text = wire({ ...operation, tenantId: tenantOf(access) });
  bridge.adoptPlainCalls();
  const task = new Task<Answer>(bridge, checkCallOptions({ signal: access?.signal, locals: access?.locals }));
  bridge.native.beginOperation(bridge.host, task.token, text, task.extras, ...outcome);
  return task;
}

async function* events(bridge: Bridge, id: string, access: Access | undefined): AsyncIterableIterator<CallEvent> {
  const task = beginOperation(bridge, { method: "events", id }, access);
  let arrived: CallEvent[] = [];
  let wake = (): void => {};
  task.onEvents = (batch) => {
    for (const event of batch) arrived.push(bridge.event(event));
    wake();
  };
  const ended = task.go();
  const wakeUp = (): void => wake();
  ended.then(wakeUp, wakeUp);
  try {
    while (arrived.length > 0 || !task.ended) {
      if (arrived.length === 0) {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
      const batch = arrived;
      arrived = [];
      yield* batch;
    }
    await ended;
  } finally {
    if (!task.ended) {
      task.end();
      bridge.native.abandon(bridge.host, task.token);
      bridge.takeMessages();
    }
  }
}
