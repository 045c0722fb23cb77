// Server-sent events. The next event is read only when the client has taken the last, so a slow one holds up only itself.

import type { Authenticator } from "../auth/authenticate.js";
import type { ApiKey } from "../auth/keys.js";
import { describeFailure, Refusal } from "./errors.js";

export interface Frame {
  /** What a client sends as `Last-Event-ID` to resume the stream. */
  readonly id?: number | undefined;
  readonly type: string;
  readonly json: string;
}

/** Gives frames until the signal fires, and then releases what it holds, even if it was never read. */
export type Source = (signal: AbortSignal) => AsyncIterator<Frame> | Promise<AsyncIterator<Frame>>;

interface OpenStream {
  readonly request: Request;
  keepAlive(): void;
  end(error?: unknown): void;
}

const KEEP_ALIVE_MS = 15_000;
const HEADERS = { "content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no" };
const encoder = new TextEncoder();

export class Streams {
  readonly #authenticator: Authenticator;
  readonly #perKey: number;
  readonly #open = new Set<OpenStream>();
  readonly #counts = new Map<string, number>();
  #keptAliveAt = performance.now();
  #isClosed = false;

  constructor(authenticator: Authenticator, perKey: number) {
    this.#authenticator = authenticator;
    this.#perKey = perKey;
  }

  async open(request: Request, key: ApiKey, source: Source): Promise<Response> {
    if ((this.#counts.get(key.id) ?? 0) >= this.#perKey) {
      const problem = `This key has its limit of ${this.#perKey} open streams. Close one.`;
      throw new Refusal("rate_limited", problem, { "retry-after": "1" });
    }
    const over = new AbortController();
    this.#count(key, 1);
    over.signal.addEventListener("abort", () => this.#count(key, -1));
    try {
      const frames = await source(over.signal);
      if (this.#isClosed) throw new Refusal("closed");
      return new Response(this.#bodyOf(request, frames, over), { headers: HEADERS });
    } catch (error) {
      over.abort();
      throw error;
    }
  }

  /** Ends the streams of keys that have been revoked, and sends keep-alives on the others. */
  async checkOpen(): Promise<void> {
    if (performance.now() - this.#keptAliveAt >= KEEP_ALIVE_MS) {
      this.#keptAliveAt = performance.now();
      for (const stream of this.#open) stream.keepAlive();
    }
    await Promise.all([...this.#open].map(({ request, end }) => this.#authenticator.confirm(request).catch(end)));
  }

  close(): void {
    this.#isClosed = true;
    for (const stream of this.#open) stream.end(new Refusal("closed"));
  }

  #count({ id }: ApiKey, change: number): void {
    const count = (this.#counts.get(id) ?? 0) + change;
    if (count > 0) this.#counts.set(id, count);
    else this.#counts.delete(id);
  }

  #bodyOf(request: Request, frames: AsyncIterator<Frame>, over: AbortController): ReadableStream<Uint8Array> {
    let out: ReadableStreamDefaultController<Uint8Array>;
    const send = (text: string): void => void (over.signal.aborted || out.enqueue(encoder.encode(text)));
    const leave = (): void => {
      this.#open.delete(stream);
      over.abort();
    };
    const stream: OpenStream = {
      request,
      keepAlive: () => void ((out.desiredSize ?? 0) > 0 && send(":\n\n")),
      end(error) {
        if (over.signal.aborted) return;
        if (error) send(write({ type: "error", json: JSON.stringify({ error: describeFailure(error) }) }));
        out.close();
        leave();
      },
    };
    this.#open.add(stream);
    return new ReadableStream({
      start(controller) {
        out = controller;
        send(":\n\n");
        if (request.signal.aborted) stream.end();
        request.signal.addEventListener("abort", () => stream.end(), { signal: over.signal });
      },
      pull: () => frames.next().then((next) => (next.done ? stream.end() : send(write(next.value))), stream.end),
      cancel: leave,
    });
  }
}

/** JSON has no line breaks, and types are our own, so nothing that a tool wrote can start a frame. */
function write({ id, type, json }: Frame): string {
  return `${id === undefined ? "" : `id: ${id}\n`}event: ${type}\ndata: ${json}\n\n`;
}

/** The number of the last event that the client has, or -1. */
export function lastEventId(request: Request): number {
  const given = request.headers.get("last-event-id");
  if (!given) return -1;
  if (!/^\d{1,12}$/.test(given)) throw new Refusal("invalid_argument", "Last-Event-ID must be the id of an event.");
  return Number(given);
}
