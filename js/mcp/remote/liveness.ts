// When an HTTP response breaks off, the SDKs leave its request waiting. So while calls are open, the server is pinged.

import { setTimeout as sleep } from "node:timers/promises";
import { type McpClient, ping } from "./client.js";
import { httpStatusOf } from "./failures.js";

const FIRST_PING_MS = 1000;
const SLOWEST_PING_MS = 5000;
const SECOND_TRY_MS = 250;
/** The session is over, or a gateway has no server behind it. A 503 may come from one that is only busy. */
const GONE: readonly unknown[] = [404, 502];

export class Liveness {
  readonly #client: McpClient;
  readonly #watchers = new Set<() => void>();
  #pinging: AbortController | undefined;

  constructor(client: McpClient) {
    this.#client = client;
  }

  /** If the server goes, calls back and aborts the signal that it gives, which also follows the call's own. */
  watch(own: AbortSignal, callback: () => void): { readonly signal: AbortSignal; stop(): void } | undefined {
    // Any other transport says so itself when it closes.
    if (!("terminateSession" in (this.#client.transport ?? {}))) return undefined;
    const request = new AbortController();
    own.addEventListener("abort", () => request.abort(own.reason));
    const onGone = (): void => {
      callback();
      request.abort();
    };
    this.#watchers.add(onGone);
    if (!this.#pinging) {
      this.#pinging = new AbortController();
      this.#keepPinging(this.#pinging.signal).catch(() => {});
    }
    const stop = (): void => {
      this.#watchers.delete(onGone);
      if (this.#watchers.size > 0) return;
      this.#pinging?.abort();
      this.#pinging = undefined;
    };
    return { signal: request.signal, stop };
  }

  /** Rejects when the signal fires. */
  async #keepPinging(signal: AbortSignal): Promise<never> {
    for (let pauseMs = FIRST_PING_MS; ; pauseMs = Math.min(2 * pauseMs, SLOWEST_PING_MS)) {
      await sleep(pauseMs, undefined, { signal });
      const watching = [...this.#watchers];
      if (!(await this.#isGone())) continue;
      await sleep(SECOND_TRY_MS, undefined, { signal });
      if (await this.#isGone()) for (const onGone of watching) onGone();
    }
  }

  /** A server that is slow, or that refuses the ping, is still there. `fetch` fails with a TypeError. */
  #isGone(): Promise<boolean> {
    return ping(this.#client, { timeout: SLOWEST_PING_MS }).then(
      () => false,
      (error: unknown) => error instanceof TypeError || GONE.includes(httpStatusOf(error)),
    );
  }
}
