// One request and its response, with no redirects.

import { ready, wake } from "../event-loop.js";
import { loading } from "../loading.js";
import { type HeaderList, native } from "../native.js";

/** A guest may hold 512 handles, and a request that is being sent has up to five. Others wait their turn. */
const MOST_SENDING = 64;
/** A body of up to this size is read even if nobody asks, which frees its handles. */
const READ_AHEAD_BYTES = 64 * 1024;

const DENIALS: Record<string, string> = {
  HttpRequestDenied: "is not granted. The app can grant it with wasmEnv({ network })",
  DestinationIpProhibited: "leads to a private address, which is not granted",
};

export interface Outgoing {
  readonly url: URL;
  readonly method: string;
  readonly headers: HeaderList;
  readonly body: Uint8Array | undefined;
  readonly signal: AbortSignal;
}

export interface Incoming {
  readonly status: number;
  readonly headers: HeaderList;
  readonly body: ReadableStream<Uint8Array>;
}

let lastId = 0;
let sending = 0;
const queue: (() => void)[] = [];

export const networkError = (why: string, cause?: unknown): TypeError =>
  new TypeError(`fetch failed: ${why}.`, { cause: cause ?? new Error(why) });

/** Calls the engine, and words its failure. */
function attempt<T>(url: URL, step: () => T): T {
  try {
    return step();
  } catch (cause) {
    const { message } = cause as Error;
    throw networkError(`${url.origin} ${DENIALS[message] ?? `gave the error ${message}`}`, cause);
  }
}

export async function send({ url, method, headers, body, signal }: Outgoing): Promise<Incoming> {
  if (loading.isUnderWay) throw networkError("nothing is granted while a module loads. Fetch in a tool's handler");
  if (sending < MOST_SENDING) sending++;
  else await new Promise<void>((resolve) => queue.push(resolve));
  const id = ++lastId;
  let reading: ReadableByteStreamController | undefined;
  let isClosed = false;
  const close = (): void => {
    isClosed = true;
    signal.removeEventListener("abort", abort);
    native.httpClose(id);
    wake(id);
  };
  const abort = (): void => {
    reading?.error(signal.reason);
    close();
  };

  async function pull(controller: ReadableByteStreamController): Promise<void> {
    try {
      for (; !isClosed; await ready(id)) {
        const chunk = attempt(url, () => native.httpRead(id));
        if (chunk?.length) return controller.enqueue(chunk);
        if (chunk !== undefined) continue;
        close();
        controller.close();
        return controller.byobRequest?.respond(0);
      }
    } catch (error) {
      close();
      throw error;
    }
  }

  try {
    signal.throwIfAborted();
    signal.addEventListener("abort", abort);
    attempt(url, () => native.httpSend(id, method, [url.protocol, url.host, url.pathname + url.search], headers, body));
    for (; ; await ready(id)) {
      signal.throwIfAborted();
      const head = attempt(url, () => native.httpResponse(id));
      if (head === undefined) continue;
      const start = (controller: ReadableByteStreamController): void => {
        reading = controller;
      };
      const source = { type: "bytes", start, pull, cancel: close } as const;
      return {
        status: head[0],
        headers: head[1],
        body: new ReadableStream(source, { highWaterMark: READ_AHEAD_BYTES }),
      };
    }
  } catch (error) {
    close();
    throw error;
  } finally {
    const next = queue.shift();
    if (next) next();
    else sending--;
  }
}
