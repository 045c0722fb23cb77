// Sends what a tool emits to the client, as progress and log messages.

import type { LoggingLevel } from "@modelcontextprotocol/server";
import { isObject } from "../define/fields.js";
import type { CallEvent, Runtime } from "../runtime/types.js";
import { unlessAborted } from "../shared/abort.js";
import { clip } from "../shared/text.js";
import { sleep } from "../shared/timers.js";
import type { Exchange } from "./exchange.js";

const MESSAGE_CHARS = 1000;
const LEVELS: readonly unknown[] = "debug info notice warning error critical alert emergency".split(" ");
/** A client of SDK 1 drops progress that it reads in one chunk with the result. */
const RESULT_GAP_MS = 20;
/** After this many reports on one call, one that follows another within `REPORT_GAP_MS` is dropped. */
const FREE_REPORTS = 100;
const REPORT_GAP_MS = 50;

/** Tells when a call that runs in this process first emits. Most never do, and reading a call's events isn't cheap. */
export class FirstEvents {
  readonly close: () => void;
  readonly #watchers = new Map<string, () => void>();

  constructor(runtime: Runtime) {
    this.close = runtime.on("tool_event", ({ id }) => {
      const watcher = this.#watchers.get(id);
      this.unwatch(id);
      watcher?.();
    });
  }

  watch(id: string, watcher: () => void): void {
    this.#watchers.set(id, watcher);
  }

  unwatch(id: string): void {
    this.#watchers.delete(id);
  }
}

/** Resolves once the call is over and its events are sent, or the request is cancelled. It never rejects. */
export async function forwardEvents(events: AsyncIterableIterator<CallEvent>, exchange: Exchange): Promise<void> {
  const { signal } = exchange.context.mcpReq;
  if (!signal.aborted) await unlessAborted(send(events, exchange), signal).catch(() => {});
  events.return?.().catch(() => {});
}

async function send(events: AsyncIterable<CallEvent>, { context, era }: Exchange): Promise<void> {
  const { mcpReq } = context;
  const progressToken = mcpReq._meta?.progressToken;
  const meter = new Meter();
  let reports = 0;
  let sentAt = Number.NEGATIVE_INFINITY;
  try {
    for await (const event of events) {
      if (mcpReq.signal.aborted) return;
      if (event.type !== "tool_event") continue;
      const { name, kind, data } = event;
      const message = messageOf(kind, data);
      if (kind === "log") await mcpReq.log(levelOf(data), message, name);
      if (progressToken === undefined) continue;
      const params = { progressToken, ...meter.read(data), ...(message !== undefined && { message }) };
      if (++reports > FREE_REPORTS && performance.now() - sentAt < REPORT_GAP_MS) continue;
      await mcpReq.notify({ method: "notifications/progress", params });
      sentAt = performance.now();
    }
  } catch {
    // The client has gone, or the runtime has closed.
  }
  if (era === "initialize" && performance.now() - sentAt < RESULT_GAP_MS) await sleep(RESULT_GAP_MS);
}

/** MCP wants a number that rises with every notification, whatever the tool reports. */
class Meter {
  #last: number | undefined;
  #measured = false;

  read(data: unknown): { progress: number; total?: number } {
    const { progress: given, total } = isObject(data) ? data : { progress: data, total: undefined };
    const last = this.#last;
    this.#measured ||= typeof given === "number";
    if (typeof given === "number" && (last === undefined || given > last)) this.#last = given;
    else if (last !== undefined && this.#measured) this.#last = last + Math.max(Math.abs(last), 1) * 1e-9;
    else this.#last = (last ?? 0) + 1;
    return { progress: this.#last, ...(typeof given === "number" && typeof total === "number" && { total }) };
  }
}

function messageOf(kind: string, data: unknown): string | undefined {
  // A partial result has been through neither the output schema nor the size policy.
  if (kind === "result") return undefined;
  const stated = isObject(data) ? data.message : data;
  if (typeof stated === "string") return clip(stated, MESSAGE_CHARS);
  if (typeof (isObject(data) ? data.progress : data) === "number" && kind === "progress") return undefined;
  return clip(data === null || data === undefined ? kind : `${kind}: ${JSON.stringify(data)}`, MESSAGE_CHARS);
}

function levelOf(data: unknown): LoggingLevel {
  return isObject(data) && LEVELS.includes(data.level) ? (data.level as LoggingLevel) : "info";
}
