// A call as an OpenTelemetry span, under the GenAI conventions.
//
// Every copy of `@opentelemetry/api` 1.x shares its tracer and its context through one global. Reading that needs no
// dependency, works in a bundle, and costs one lookup when the app has no tracing.

import type { Ending } from "../../native/messages.js";
import type { CallOptions, TelemetryOptions } from "../types.js";
import type { MeterProvider } from "./metrics.js";

interface Span {
  setAttributes(attributes: object): void;
  setStatus(status: { code: number }): void;
  end(): void;
}

interface TraceContext {
  setValue(key: symbol, value: unknown): TraceContext;
}

export interface Api {
  readonly trace?: {
    getTracer(name: string): { startSpan(name: string, options: object, parent?: TraceContext): Span };
  };
  readonly metrics?: MeterProvider;
  readonly context?: { active(): TraceContext; with(context: TraceContext, work: () => void): void };
}

const API = Symbol.for("opentelemetry.js.api.1");
const ACTIVE_SPAN = Symbol.for("OpenTelemetry Context Key SPAN");
const ERROR = 2;
const LONGEST_NAME = 128;

/** The providers that the app has registered, unless the runtime's telemetry is off. */
export function openTelemetry(settings: TelemetryOptions | false | undefined): Api | undefined {
  return settings === false ? undefined : (globalThis as { [API]?: Api })[API];
}

/** The span is created once the tool's name is known, and backdated to when the call began. */
export class Trace {
  readonly #api: Api;
  readonly #recordsContent: boolean;
  readonly #options: CallOptions;
  readonly #parent: TraceContext | undefined;
  readonly #startTime = performance.now();
  #span: Span | undefined;
  #arguments: string | undefined;

  constructor(api: Api, recordsContent: boolean, options: CallOptions, parent = api.context?.active()) {
    this.#api = api;
    this.#recordsContent = recordsContent;
    this.#options = options;
    this.#parent = parent;
  }

  /** The trace of a call that this one, of the given name, makes. */
  child(name: string, options: CallOptions): Trace {
    return new Trace(this.#api, this.#recordsContent, options, this.#parent?.setValue(ACTIVE_SPAN, this.#start(name)));
  }

  sibling(options: CallOptions): Trace {
    return new Trace(this.#api, this.#recordsContent, options, this.#parent);
  }

  noteArguments(write: () => string): void {
    if (this.#recordsContent) this.#arguments = write();
  }

  /** Runs a handler with the span active, so that its own spans are children of it. */
  around(name: string, handler: () => void): void {
    const context = this.#parent?.setValue(ACTIVE_SPAN, this.#start(name));
    if (context) this.#api.context?.with(context, handler);
    else handler();
  }

  /** The app's own wording of an error may quote the arguments, so only its code is recorded. */
  end({ id, callId, name, status, content, error }: Ending): void {
    const span = this.#start(name);
    span?.setAttributes({
      "gen_ai.tool.call.id": callId ?? id,
      "gen_ai.tool.call.arguments": this.#arguments,
      "gen_ai.tool.call.result": this.#recordsContent && status === "ok" ? content : undefined,
      "toolbay.call.id": id,
      "toolbay.call.status": status,
      "error.type": error?.code,
    });
    if (error) span?.setStatus({ code: ERROR });
    span?.end();
  }

  #start(given: string): Span | undefined {
    const name = given.slice(0, LONGEST_NAME);
    const attributes = {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.type": "function",
      "gen_ai.conversation.id": this.#options.sessionId,
    };
    const options = { attributes, startTime: this.#startTime };
    this.#span ??= this.#api.trace?.getTracer("toolbay").startSpan(`execute_tool ${name}`, options, this.#parent);
    return this.#span;
  }
}
