// Runs a tool in this process for a caller that has its own context: a child process, a server, a wrapping environment.
// A runtime of its own validates the arguments and the value, so that those decisions are the core's here too.

import { branded, COMPONENT, MASK_CREDENTIALS } from "../../define/brand.js";
import type { ComponentSpec } from "../../define/component.js";
import type { Context, Outcome, Wording } from "../../define/context.js";
import { contentOf } from "../../define/context-options.js";
import { environmentError, type Runner, type RunnerCall } from "../../define/environment.js";
import { refuseOverridden } from "../../define/override.js";
import { asPlaced, isStandard } from "../../define/placement.js";
import type { Handler, ToolSpec } from "../../define/types.js";
import { overlay } from "../../packaged/overlay.js";
import { APPROVED } from "../../runtime/bridge/context.js";
import { internalsOf } from "../../runtime/internals.js";
import { workEndsWith } from "../../runtime/remote-work.js";
import type { CallResult, Runtime } from "../../runtime/types.js";
import { type Validator, validatorOf } from "../../schemas/validator.js";
import { deferred } from "../../shared/deferred.js";
import { readSource } from "../../values/sources.js";
import { sourceKind } from "../../values/unread.js";
import { createRuntime } from "../create-runtime.js";
import { inspectComponent } from "../load-component.js";
import { runnable } from "../runnable.js";
import { maskCredentials } from "./http-credentials.js";
import { PartialResults } from "./partial-results.js";
import { MAX_FRAME_BYTES } from "./protocol/frames.js";
import { isEnvelope } from "./protocol/values.js";

/** Sizes and deadlines are for the caller's runtime to enforce. */
const UNBOUNDED = {
  repair: false,
  results: { inlineBytes: Infinity, spillBytes: Infinity, turnBytes: Infinity },
  limits: { timeoutMs: Infinity, argumentBytes: Infinity, eventBytes: Infinity, depth: 500, keepCalls: 0 },
} as const;

/** The state of one call that the inner runtime's result doesn't carry. */
class LocalCall {
  readonly approved: boolean;
  readonly context: Context;
  readonly partials: PartialResults;
  /** Resolves as the caller's `finish` did. */
  readonly concluded = deferred<number | null>();
  /** The `content` that goes with the outcome. */
  wording: Wording | undefined;
  /** Whether that came with a body, which may turn out to be a failure. */
  isWordingForBody = false;
  /** Settles once the handler has. */
  handled: Promise<unknown> | undefined;
  returned: unknown;
  /** What `run` is to throw. */
  failure: { readonly thrown: unknown } | undefined;
  #isConcluded = false;

  constructor(approved: boolean, context: Context, validateOutput: Validator | undefined) {
    this.approved = approved;
    this.partials = new PartialResults(context, validateOutput);
    this.context = this.partials.context;
  }

  conclude(result: CallResult, wording = this.wording): void {
    if (this.#isConcluded) return;
    this.#isConcluded = true;
    // A `content` that was meant for a value must not be shown for the error that replaced it.
    const isRefused = result.error?.code === "invalid_output" || (result.error && this.isWordingForBody);
    if (result.status === "error" && this.failure) this.concluded.resolve(null);
    else this.concluded.resolve(this.context.finish(outcomeOf(result), isRefused ? {} : wording));
  }
}

const localCallOf = ({ locals }: Pick<Context, "locals">): LocalCall => (locals as { call: LocalCall }).call;

export class LocalRunner implements Runner {
  readonly #name: string;
  readonly #component: ComponentSpec | undefined;
  readonly #validateOutput: Validator | undefined;
  readonly #runtime: Runtime;
  readonly #calls = new Map<string, LocalCall>();
  readonly #isGrantedTransaction: boolean;
  #hasCheckedImports = false;

  constructor(placed: ToolSpec) {
    refuseOverridden(placed, "served to another runtime");
    const tool = runnable(placed);
    const { work } = tool;
    if (work.kind === "builtin") {
      throw environmentError("placement", `Tool "${tool.name}" is built in, and runs only in the app's own runtime.`);
    }
    const inner: ToolSpec = {
      ...tool,
      // These are for the caller's runtime to apply.
      vouched: { resultTrust: "trusted" },
      results: undefined,
      retry: undefined,
      concurrency: undefined,
      needsApproval: tool.needsApproval && gate(tool),
      work: "handler" in work ? { kind: work.kind, handler: withCallerContext(work.kind, work.handler) } : work,
    };
    this.#name = tool.name;
    this.#isGrantedTransaction =
      tool.environment?.kind === "wasm" && !!Reflect.get(tool.environment.grants, "transaction");
    this.#component = work.kind === "component" ? work.component : undefined;
    this.#validateOutput = tool.output && isStandard(tool.output) ? validatorOf(tool.output) : undefined;
    this.#runtime = createRuntime({ tools: [asPlaced(inner)], ...UNBOUNDED });
    // A listener is called synchronously, so the outcome is sent even if the handler goes on to block or to exit.
    this.#runtime.on("tool_result", (result) => this.#conclude(this.#calls.get(result.id), result));
    if (!this.#component) return;
    this.#runtime.on("tool_event", ({ id, kind, data }) => this.#calls.get(id)?.context.emit(kind, data));
  }

  async ready(): Promise<void> {
    await this.#checkImports();
    await this.#runtime.ready();
  }

  close(): Promise<void> {
    return this.#runtime.close({ graceMs: 0 });
  }

  async run({ input, approved }: RunnerCall, context: Context): Promise<unknown> {
    // The work is done here, and is over when this method is.
    workEndsWith(context.signal, Promise.resolve());
    if (this.#component) await this.#checkImports();
    const call = new LocalCall(approved, context, this.#validateOutput);
    const runtime = this.#component ? internalsOf(this.#runtime).view({ generate: context.model }) : undefined;
    const first = await (runtime ?? this.#runtime).call(
      { name: this.#name, arguments: typeof input === "string" ? JSON.stringify(input) : input },
      {
        tenantId: context.tenantId,
        userId: context.userId,
        sessionId: context.sessionId,
        runId: context.runId,
        signal: context.signal,
        locals: { call },
        onToolCall: ({ id }) => void this.#calls.set(id, call),
      },
    );
    if (first.status === "running") return call.partials.returned(call.returned);
    this.#conclude(call, first);
    await call.partials.sent();
    if (first.status === "error" && call.failure) throw call.failure.thrown;
    await call.handled;
    return undefined;
  }

  /** A component's state, undo and effects would go to the inner runtime, which has no durable store and no handlers. */
  async #checkImports(): Promise<void> {
    if (!this.#component || this.#hasCheckedImports) return;
    if (await this.#usesTransaction(this.#component)) {
      const problem = "uses state, undo or effects, which are unsupported here. Place it directly in wasmEnv()";
      throw environmentError("placement", `Tool "${this.#name}" ${problem}.`);
    }
    this.#hasCheckedImports = true;
  }

  /** A JavaScript module has the imports whether or not it uses them, so it goes by the grant. */
  async #usesTransaction(component: ComponentSpec): Promise<boolean> {
    if (component.from === "module") return this.#isGrantedTransaction;
    const { imports } = await inspectComponent<{ imports: string[] }>(branded({}, COMPONENT, component), "inspect");
    return imports.some((name) => name.startsWith("toolbay:tool/transaction"));
  }

  #conclude(call: LocalCall | undefined, result: CallResult): void {
    this.#calls.delete(result.id);
    call?.conclude(result, this.#component ? wordingOf(result) : undefined);
  }
}

function outcomeOf({ status, value, error }: CallResult): Outcome {
  if (!error) return { status: "ok", value };
  if (status === "timeout" || status === "cancelled") return { status };
  if (status === "unknown") return { status, message: error.message };
  // `cause` is the error that the tool finished with, unless the runtime has put its own around it.
  const isOwn = error.cause === undefined || ["policy_error", "invalid_input", "invalid_output"].includes(error.code);
  return { status: "error", error: isOwn ? error : error.cause };
}

/** A result's `content` is the tool's own wording if it isn't just the value. */
function wordingOf({ status, content, value }: CallResult): Wording | undefined {
  if (status !== "ok" || content === value) return undefined;
  try {
    return JSON.stringify(JSON.parse(content)) === JSON.stringify(value) ? undefined : { content };
  } catch {
    return { content };
  }
}

/** There is nobody here to ask, so a call that needs approval must come with it. */
function gate({ name, needsApproval }: ToolSpec): ToolSpec["needsApproval"] {
  return async (input, caller) => {
    const call = localCallOf(caller);
    if (call.approved) return false;
    const context = overlay(call.context, { options: caller.options });
    if (typeof needsApproval === "function" && (await needsApproval(input, context)) === false) return false;
    const advice = "Give the caller's definition of the tool the same needsApproval.";
    const thrown = environmentError(
      "approval_required",
      `This call to "${name}" needs approval, and had none. ${advice}`,
    );
    call.failure = { thrown };
    throw thrown;
  };
}

/** Gives a handler the caller's context. Only its outcome goes through the inner runtime. */
function withCallerContext(kind: "run" | "execute", handler: Handler): Handler {
  return (input, inner) => {
    const call = localCallOf(inner);
    const outer = call.context;
    let finished = false;
    const context = overlay(outer, {
      options: inner.options,
      ...{ [MASK_CREDENTIALS]: (values: string[]) => [inner, outer].map((each) => maskCredentials(each, values)) },
      ...{ [APPROVED]: call.approved },
      signal: inner.signal,
      deadline:
        inner.deadline && !(outer.deadline && outer.deadline < inner.deadline) ? inner.deadline : outer.deadline,
      emit: (event, data) => (finished ? Promise.resolve(null) : outer.emit(event, data)),
      emitResult(value, wording) {
        void inner.emitResult(value, wording);
        if (finished) return Promise.resolve(null);
        call.wording = wording;
        return outer.emitResult(value, wording);
      },
      finish(value, wording) {
        if (finished) return Promise.resolve(null);
        if (contentOf("finish", wording) !== undefined || value !== undefined) call.wording = wording;
        call.isWordingForBody = sourceKind(isEnvelope(value) && value.status === "ok" ? value.value : value) === "body";
        void inner.finish(value, wording);
        finished = true;
        return call.concluded.promise;
      },
    } satisfies Partial<Context>);

    const handling = (async () => {
      try {
        let value = await handler(input, context);
        const source = finished ? undefined : sourceKind(value);
        if (source) {
          // It is read here, so that its partial results reach the caller.
          const outcome = await readSource(value, context, MAX_FRAME_BYTES);
          const finishes = kind === "execute" || source === "generator" || outcome.status !== "ok";
          if (finishes) void context.finish(outcome);
          value = outcome;
        }
        if (finished) return undefined;
        if (kind === "execute" || value !== undefined) call.wording = undefined;
        if (kind === "execute") return value;
        // The caller's runtime is the one to warn of a returned value.
        if (value !== undefined) await inner.emitResult(value);
        call.returned = value;
        return undefined;
      } catch (thrown) {
        if (!finished) call.failure = { thrown };
        throw thrown;
      }
    })();
    call.handled = handling.catch(() => {});
    return handling;
  };
}
