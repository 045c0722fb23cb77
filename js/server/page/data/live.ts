// Tells the page when to read the server again. What it shows always comes from a read, never from an event.
//
// A browser has only six HTTP/1.1 connections to a server. So the tab that was used last holds the one stream of
// events, and the others poll.

import type { Api } from "./api.js";
import type { LiveEvent } from "./calls.js";

const POLL_MS = { usual: 2000, streaming: 10_000, hidden: 20_000 };
const RETRY_MS = { least: 500, most: 8000 };

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Without an event, anything may have changed. */
type Listener = (event?: LiveEvent) => void;

export class Live {
  readonly #api: Api;
  readonly #listeners = new Set<Listener>();
  readonly #tabs = new BroadcastChannel(`toolbay:${location.pathname}`);
  /** Present while it is this tab's turn to hold the stream. */
  #turn: AbortController | undefined;
  #isStreaming = false;
  #polling: number | undefined;

  /** It works until the API is closed. */
  constructor(api: Api) {
    const signal = api.closed;
    this.#api = api;
    this.#tabs.onmessage = () => {
      this.#turn?.abort();
      this.#turn = undefined;
    };
    addEventListener("focus", () => this.#takeStream(), { signal });
    addEventListener("online", () => this.refresh(), { signal });
    addEventListener("offline", () => this.refresh(), { signal });
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh(), { signal });
    signal.addEventListener("abort", () => this.#tabs.close());
    this.#takeStream();
    this.refresh();
  }

  /** Gives a function that stops it. */
  listen(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  refresh(): void {
    clearTimeout(this.#polling);
    if (this.#api.closed.aborted) return;
    for (const listener of this.#listeners) listener();
    const wait = document.hidden ? POLL_MS.hidden : this.#isStreaming ? POLL_MS.streaming : POLL_MS.usual;
    this.#polling = setTimeout(() => this.refresh(), wait);
  }

  #takeStream(): void {
    if (this.#turn) return;
    this.#turn = new AbortController();
    this.#tabs.postMessage("taken");
    void this.#follow(AbortSignal.any([this.#turn.signal, this.#api.closed]));
  }

  async #follow(signal: AbortSignal): Promise<void> {
    for (let wait = RETRY_MS.least; !signal.aborted; wait = Math.min(2 * wait, RETRY_MS.most)) {
      const since = Date.now();
      // Whatever went wrong, the cure is to connect again and catch up.
      await this.#read(signal).catch(() => {});
      this.#isStreaming = false;
      this.refresh();
      if (Date.now() - since > RETRY_MS.most) wait = RETRY_MS.least;
      await sleep(wait);
    }
  }

  async #read(signal: AbortSignal): Promise<void> {
    const events = await this.#api.stream<LiveEvent>("events", signal);
    this.#isStreaming = true;
    // The stream can't be resumed, so what came before it is read now.
    this.refresh();
    for await (const event of events) for (const listener of this.#listeners) listener(event);
  }
}
