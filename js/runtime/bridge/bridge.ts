// One runtime's connection to the core. The core decides what happens next; this dispatches its messages.

import { setImmediate } from "node:timers";
import { messageOf } from "../../define/errors.js";
import type { Media } from "../../define/media.js";
import type { OverrideSpec, ToolSpec } from "../../define/types.js";
import { type Native, native, type Report, type RuntimeId, wire } from "../../native/index.js";
import type { HandlerMessage, Message, ValueRef, WireEvent, WireResult } from "../../native/messages.js";
import type { Validator } from "../../schemas/validator.js";
import { BoundedMap } from "../../shared/bounded-map.js";
import { parseExactly } from "../../shared/exact-json.js";
import { ownPath } from "../../shared/own-package.js";
import { warn } from "../../shared/warn.js";
import { type SizeLimits, sizeLimits } from "../../values/budget.js";
import type { Generate } from "../internals.js";
import type { ReadQuotas } from "../quotas.js";
import { resultHookSpec } from "../redact.js";
import type { SearchOptions } from "../search.js";
import type { CallEvent, CallResult, RuntimeOptions } from "../types.js";
import { type FastCall, OpenCalls } from "./fast-path.js";
import { type HandlerTable, handlerRunner } from "./handlers.js";
import { renewInlineBudget } from "./inline-budget.js";
import { type MeterProvider, Metrics } from "./metrics.js";
import { Header, leaveAnswer, readShortMessage } from "./short-messages.js";
import { Task } from "./task.js";
import { TaskTable } from "./task-table.js";
import { type Api, openTelemetry } from "./trace.js";

/** Nothing says when another process has ended a call, so past this many the oldest is forgotten. */
const MAX_PARKED_MODELS = 10_000;

/** What JSON can't carry of a result: the value or the error itself, and its media. */
export interface Original {
  readonly value: unknown;
  readonly media: readonly Media[];
}

/** The parts of a tool that stay in JavaScript. */
export interface Registered extends ToolSpec {
  /** The time limit that the core gave it. */
  limitMs: number | null;
  readonly validateInput: Validator | undefined;
  readonly validateOutput: Validator | undefined;
  /** All that the app says of it, as the core numbers it. */
  readonly overrides: readonly OverrideSpec[];
}

/** Turns a packaged tool, or one that runs in another environment, into one with a handler in this process. */
export type Runnable = (tool: ToolSpec) => ToolSpec;

export interface Hooks
  extends Pick<RuntimeOptions, "onToolCall" | "onToolResult" | "onApproval" | "notify" | "locals" | "telemetry"> {
  readonly runnable?: Runnable;
  readonly link?: ((id: string) => unknown) | undefined;
  readonly embed?: SearchOptions["embed"];
  readonly generate?: Generate | undefined;
  readonly quotas?: ReadQuotas;
  readonly undo?: HandlerTable;
  readonly effects?: HandlerTable;
}

type Listener = (event: CallEvent) => unknown;

/** Tokens stay within nine digits, which V8 parses fastest. The addon numbers child tasks from here on. */
const TOKENS = 2 ** 28;
/** A guest can emit faster than listeners can handle, and must not block the event loop. */
const EVENTS_PER_TICK = 256;

/** Lets the addon reach a bridge without keeping an idle one from being collected. */
class Anchor {
  idle: WeakRef<Bridge> | undefined;
  busy: Bridge | undefined;
  readonly takeMessages = (): void => (this.busy ?? this.idle?.deref())?.takeMessages();
}

export class Bridge {
  readonly native: Native = native();
  readonly runtimeId: RuntimeId;
  /** Keeps the native runtime alive. */
  readonly owner: object;
  readonly hooks: Hooks;
  readonly store: string | undefined;
  /** The sizes at which serializing a value stops. */
  readonly limits: SizeLimits;
  readonly tools = new Map<string, Registered>();
  /** Each is called when a tool of the runtime is added, replaced or removed. */
  readonly toolWatchers = new Set<() => void>();
  /** What answers `ctx.model` for a parked call, by its id, where the runtime has no model. */
  readonly parkedModels = new BoundedMap<string, Generate>(MAX_PARKED_MODELS);
  /** Closes each tool of the runtime and of its views that has something to close, by the number that it is kept under. */
  readonly closers = new Map<number, () => Promise<void>>();
  readonly fastCalls = new OpenCalls();
  /** Whether it, or a view of it, has a wasm tool or scripts. */
  hasGuests: boolean;
  /** Settles once the store knows of each result that `followUp` has delivered. */
  delivering: Promise<void> | undefined;
  /** Present while the app has a meter provider. */
  metrics: Metrics | undefined;
  #meterProvider: MeterProvider | undefined;
  readonly #runHandler = handlerRunner(this);
  readonly #anchor = new Anchor();
  readonly #tasks = new TaskTable();
  /** The addon writes a short message's numbers here. They are read before any other code runs. */
  readonly headerBuffer = new ArrayBuffer(Header.LENGTH * Uint32Array.BYTES_PER_ELEMENT);
  readonly #header = new Uint32Array(this.headerBuffer);
  readonly #originals = new Map<number, Original>();
  readonly #listeners = new Map<string, Set<{ readonly listener: Listener }>>();
  #lastToken = 0;
  #lastOriginal = 0;
  #taking = false;
  /** Whether the core may have more to take. */
  #hasMore = false;
  /** Is scheduled to take the messages left over after `EVENTS_PER_TICK` events. */
  #leftovers: NodeJS.Immediate | undefined;

  constructor(config: object = {}, hooks: Hooks = {}, { store, artifacts, scripts }: RuntimeOptions = {}) {
    const setup = {
      store,
      artifacts,
      onToolCall: !!hooks.onToolCall,
      onToolResult: resultHookSpec(hooks.onToolResult),
      onApproval: !!hooks.onApproval,
      notify: !!hooks.notify,
      link: !!hooks.link,
      embed: !!hooks.embed,
      quotas: hooks.quotas?.settings ?? [],
      amountFunctions: [...(hooks.quotas?.amounts.keys() ?? [])],
      undo: [...(hooks.undo?.keys() ?? [])],
      effects: [...(hooks.effects?.keys() ?? [])],
      scripts: scripts ? [scripts === true ? {} : scripts, ownPath("dist/engine")] : undefined,
    };
    this.hasGuests = !!scripts;
    this.hooks = hooks;
    this.store = store;
    [this.runtimeId, this.owner] = this.native.engine.create(wire(config), wire(setup), this.#anchor.takeMessages);
    this.limits = sizeLimits((config as { limits?: Partial<SizeLimits> }).limits);
    this.#anchor.idle = new WeakRef(this);
  }

  /** The app's providers, which it may register at any time. The core measures only while there is one for metrics. */
  findTelemetry(): Api | undefined {
    const api = openTelemetry(this.hooks.telemetry);
    if (api?.metrics !== this.#meterProvider) {
      this.#meterProvider = api?.metrics;
      this.metrics = api?.metrics && Metrics.join(api.metrics, this);
      this.native.metrics.enable(this.runtimeId, this.metrics !== undefined);
    }
    return api;
  }

  nextToken(): number {
    do this.#lastToken = (this.#lastToken + 1) % TOKENS;
    while (this.#tasks.get(this.#lastToken));
    return this.#lastToken;
  }

  add(task: Task): void {
    this.#tasks.add(task);
    this.#anchor.busy = this;
  }

  remove(token: number): void {
    this.#tasks.delete(token);
    if (this.#tasks.size === 0) this.#anchor.busy = undefined;
  }

  /** Polls the core and dispatches its messages until it is idle. A nested call leaves that to the outer one. */
  takeMessages(): void {
    this.#hasMore = true;
    if (this.#taking) return;
    if (this.hasGuests) renewInlineBudget(this.native);
    this.#taking = true;
    const header = this.#header;
    try {
      for (let events = 0; events < EVENTS_PER_TICK; ) {
        if (!this.#hasMore) return;
        const taken = this.native.nextMessage(this.runtimeId, this.headerBuffer);
        this.#hasMore = header[Header.IsLast] === 0;
        if (header[Header.Kind] !== 0) {
          const task = this.#tasks.get(header[Header.Token] as number);
          task?.receive(readShortMessage(header, taken as string | undefined, task));
        } else if (taken !== undefined) {
          const message: Message =
            typeof taken === "string" ? parseExactly(taken) : { token: taken.token, kind: "value", value: taken.bytes };
          if (message.kind === "event" || message.kind === "events") events++;
          this.#dispatch(message);
        }
      }
      this.#leftovers ??= setImmediate(() => {
        this.#leftovers = undefined;
        this.takeMessages();
      });
    } finally {
      this.#taking = false;
    }
  }

  /** Goes on with a call on the fast path. As in the pipeline, no message is taken while the app's code runs. */
  advance(call: FastCall): void {
    const wasTaking = this.#taking;
    this.#taking = true;
    try {
      call.advance();
    } finally {
      this.#taking = wasTaking;
    }
    this.fastCalls.adoptSoon();
    if (this.#hasMore) this.takeMessages();
  }

  /** Whether a validator, hook, handler or listener that it called is on the stack. */
  get isInAppCode(): boolean {
    return this.#taking;
  }

  /** The annotations of the call that has just begun, if it is on the fast path. */
  get plainAnnotations(): number | undefined {
    return this.#header[Header.Kind] === 0 ? undefined : this.#header[Header.Tool];
  }

  /** Answers a task's question, and takes the messages that follow from that. */
  answer(token: number, number: number, report: Report): void {
    if (!leaveAnswer(this.#header, token, number, report)) {
      this.native.tasks.answer(this.runtimeId, token, number, report[0], report[1], report[2]);
    }
    this.takeMessages();
  }

  #dispatch(message: Message): void {
    if ("token" in message) {
      if (message.token === this.native.HANDLERS_TOKEN) this.#runHandler(message as HandlerMessage);
      else this.#tasks.get(message.token)?.receive(message);
    } else if (message.kind === "event") this.#notify(this.event(message));
    else if (message.kind === "measurement") this.metrics?.record(message.point);
    else if (message.kind === "warning") warn(message.code, message.message);
    else this.#release(message.kept);
  }

  /** A tool is released once it has been removed, or its view collected, and no call needs it. */
  #release(kept: number): void {
    this.#originals.delete(kept);
    const closing = this.closers.get(kept)?.();
    closing
      ?.catch((thrown) => warn("TOOLBAY_CLOSE", `A tool's environment failed to close: ${messageOf(thrown)}`))
      .then(() => this.closers.delete(kept));
  }

  /** Runs a task that asks nothing of JavaScript, and resolves with its answer. */
  operate<Answer>(begin: (token: number) => void): Promise<Answer> {
    const task = new Task<Answer>(this);
    try {
      begin(task.token);
    } catch (refusal) {
      task.end();
      throw refusal;
    }
    return task.run();
  }

  /** Keeps what JSON can't carry, until the core releases the number. */
  keep(original: Original): number {
    do this.#lastOriginal = (this.#lastOriginal + 1) >>> 0;
    while (this.#originals.has(this.#lastOriginal));
    this.#originals.set(this.#lastOriginal, original);
    return this.#lastOriginal;
  }

  /** The core only refers to tools that were registered from here, and are still kept. */
  tool(kept: number): Registered {
    return this.#originals.get(kept)?.value as Registered;
  }

  /** The value that a message refers to. `heldValue` is the one that the task's handler finished with. */
  original({ kept, held, value, media = [] }: ValueRef, heldValue?: unknown): Original {
    const original = kept === undefined ? undefined : this.#originals.get(kept);
    const parts = media.map(({ type, bytes }) => ({ type, bytes: Buffer.from(bytes, "base64") }));
    return original ?? { value: held ? heldValue : value, media: parts };
  }

  /** Completes a result with what only JavaScript has. Most need nothing added. */
  result(wired: WireResult, from: ValueRef | undefined, heldValue?: unknown): CallResult {
    if (from && wired.error) {
      wired.error.cause = this.original(from).value;
    } else if (from) {
      const { value, media } = this.original(from, heldValue);
      wired.value = value;
      wired.media = [...media];
    } else if (wired.status === "ok" && wired.value === undefined) {
      // JSON leaves the key out.
      wired.value = undefined;
    }
    return wired as unknown as CallResult;
  }

  event({ event, from }: WireEvent): CallEvent {
    return (event.type === "tool_result" ? this.result(event, from) : event) as CallEvent;
  }

  on(type: string, listener: Listener): () => void {
    this.native.engine.listen(this.runtimeId, type, true);
    const subscription = { listener };
    const subscriptions = this.#listeners.get(type) ?? new Set();
    this.#listeners.set(type, subscriptions.add(subscription));
    return () => {
      subscriptions.delete(subscription);
      this.native.engine.listen(this.runtimeId, type, subscriptions.size > 0);
    };
  }

  /** A listener only watches: its failure is a warning, and changes nothing for the call or other listeners. */
  #notify(event: CallEvent): void {
    const failed = (thrown: unknown): void =>
      warn("TOOLBAY_LISTENER", `A ${event.type} listener threw: ${messageOf(thrown)}`);
    for (const { listener } of [...(this.#listeners.get(event.type) ?? [])]) {
      try {
        const returned = listener(event);
        if (returned !== undefined) Promise.resolve(returned).catch(failed);
      } catch (thrown) {
        failed(thrown);
      }
    }
  }
}
