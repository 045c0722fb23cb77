// Keeps the inbox and the timeline in step with the server, until sign-out.

import { type Api, codeOf } from "./api.js";
import { type Call, type CallState, type LiveEvent, stateOf } from "./calls.js";
import { Inbox } from "./inbox.js";
import { refreshAges } from "./parts.js";
import { KEEP_CALLS, Timeline } from "./timeline.js";

const LISTED_APPROVALS = 100;
const TICK_MS = 1000;
/** The list of approvals is read when an event says that it has changed, but no more and no less often than these. */
const REREAD_MS = { least: 250, most: 15_000 };
const RETRY_MS = { least: 500, most: 8000 };

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

export class Live {
  readonly inbox: Inbox;
  readonly timeline: Timeline;
  readonly #api: Api;
  readonly #onConnection: (isLive: boolean) => void;
  readonly #descriptions = new Map<string, string>();
  #inboxChanged = (): void => {};

  constructor(api: Api, onConnection: (isLive: boolean) => void) {
    this.#api = api;
    this.#onConnection = onConnection;
    this.inbox = new Inbox({ api, descriptions: this.#descriptions, onDecided: () => this.#inboxChanged() });
    this.timeline = new Timeline(api);
  }

  async run(): Promise<void> {
    const ticking = setInterval(() => {
      this.inbox.tidy();
      refreshAges();
    }, TICK_MS);
    for (let wait = RETRY_MS.least; !this.#api.closed.aborted; wait = Math.min(2 * wait, RETRY_MS.most)) {
      const [connection, since] = [new AbortController(), Date.now()];
      addEventListener("offline", () => connection.abort(), { signal: connection.signal });
      // Whatever went wrong, the cure is to connect again and catch up.
      await this.#connect(connection.signal).catch(() => {});
      connection.abort();
      this.#onConnection(false);
      if (Date.now() - since > RETRY_MS.most) wait = RETRY_MS.least;
      await sleep(wait);
    }
    clearInterval(ticking);
  }

  /** The stream can't be resumed, so it is opened before the lists are read, and nothing falls between them. */
  async #connect(signal: AbortSignal): Promise<void> {
    const events = await this.#api.stream<LiveEvent>("events", signal);
    const { tools } = await this.#api.request<{ tools: { name: string; description: string }[] }>("tools");
    for (const { name, description } of tools) this.#descriptions.set(name, description);
    await this.#catchUp();
    await Promise.race([this.#follow(events), this.#watchInbox(signal)]);
  }

  async #catchUp(): Promise<void> {
    const { calls } = await this.#api.request<{ calls: Call[] }>(`calls?limit=${KEEP_CALLS}`);
    for (const call of calls.toReversed()) this.#update(call);
    const listed = new Set(calls.map(({ id }) => id));
    for (const call of this.timeline.unfinished.filter(({ id }) => !listed.has(id))) {
      const latest = await this.#lookUp(call.id);
      if (latest) this.#update({ ...call, ...latest });
      else this.timeline.remove(call.id);
    }
    void this.timeline.replay();
  }

  async #follow(events: AsyncIterable<LiveEvent>): Promise<void> {
    for await (const event of events) {
      if (event.type === "tool_event") this.timeline.addEvent(event);
      else if (event.type === "tool_joined") this.timeline.remove(event.id);
      else {
        this.#update(event);
        if (event.status === "pending" || event.decision || event.expiresAt) this.#inboxChanged();
      }
    }
  }

  /** The inbox is filled only from the store's own list, as that is what an approval would run. */
  async #watchInbox(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const changed = new Promise<void>((resolve) => {
        this.#inboxChanged = resolve;
      });
      const path = `approvals?limit=${LISTED_APPROVALS}`;
      const { approvals, total } = await this.#api.request<{ approvals: Call[]; total: number }>(path);
      if (signal.aborted) return;
      this.inbox.show(approvals, total);
      for (const call of approvals) this.timeline.update(call);
      this.#onConnection(true);
      const latest = this.inbox.unfinished && (await this.#lookUp(this.inbox.unfinished));
      if (latest) this.inbox.update(latest);
      await Promise.all([sleep(REREAD_MS.least), Promise.race([changed, sleep(REREAD_MS.most)])]);
    }
  }

  #update(call: Call): void {
    this.timeline.update(call);
    this.inbox.update(call);
  }

  async #lookUp(id: string): Promise<CallState | undefined> {
    try {
      return stateOf(await this.#api.request<CallState>(`calls/${id}`));
    } catch (error) {
      if (codeOf(error) !== "not_found") throw error;
      return undefined;
    }
  }
}
