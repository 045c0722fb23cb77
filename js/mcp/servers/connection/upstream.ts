// One server of a config file: it keeps the server's list of tools fresh, and finds each call its connection.

import { messageOf } from "../../../define/errors.js";
import { namesSecret } from "../../../environments/remote/http-credentials.js";
import { sha256 } from "../../../shared/hash.js";
import { createLock } from "../../../shared/lock.js";
import { listTools, type McpToolListing } from "../../remote/listing.js";
import { checkedHeaders, type Entry } from "../config/entry.js";
import type { McpCaller, McpHeaders } from "../index.js";
import { reasonOf } from "./connect.js";
import { type Connection, Pool } from "./pool.js";

/** Not every server says when its tools change. */
const RELIST_MS = 60_000;
const FIRST_RETRY_MS = 250;
const SLOWEST_RETRY_MS = 30_000;
/** Notifications often come in bursts. */
const SETTLE_MS = 25;
/** A server that fails again within this long is still backed off from. */
const STEADY_MS = 10_000;

export interface UpstreamHooks {
  readonly headers: ((caller: McpCaller) => McpHeaders | PromiseLike<McpHeaders>) | undefined;
  onListed(tools: McpToolListing[]): Promise<void>;
  /** Called once for each outage. */
  onDown(reason: string): void;
}

/** A failure of the app's `headers`, whose message the model must not get. */
export class HeadersError extends Error {}

export class Upstream {
  /** The values of a stdio server's variables that are named as credentials. */
  readonly secrets: readonly string[];
  readonly #entry: Entry;
  readonly #hooks: UpstreamHooks;
  readonly #closing = new AbortController();
  readonly #pool = new Pool(this.#closing.signal);
  readonly #lock = createLock();
  /** The connection that the tools were last listed on. */
  #listedOn: Connection | undefined;
  /** A listing that has yet to begin, which all who ask meanwhile share. */
  #queued: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Number.POSITIVE_INFINITY;
  #retryMs = FIRST_RETRY_MS;
  #failedAt = Number.NEGATIVE_INFINITY;
  #isDown = false;
  #isStale = false;

  constructor(entry: Entry, hooks: UpstreamHooks) {
    this.#entry = entry;
    this.#hooks = hooks;
    const variables = entry.type === "stdio" ? Object.entries(entry.env) : [];
    this.secrets = variables.filter(([name]) => namesSecret(name)).map(([, value]) => value);
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Whether the last listing still stands, as far as is known. */
  get isFresh(): boolean {
    return this.#listedOn?.isUsable === true && !this.#isStale;
  }

  /** Resolves once a listing that began after this call has been taken in. */
  refresh(): Promise<void> {
    this.#queued ??= this.#lock(() => {
      this.#queued = undefined;
      return this.#list();
    });
    return this.#queued;
  }

  /** A connection that sends this caller's credentials, and nobody else's. */
  async connectionFor(caller: McpCaller): Promise<Connection> {
    const entry = this.#entry;
    if (entry.type === "stdio" || !this.#hooks.headers) return this.#pool.get("", entry);
    let own: Readonly<Record<string, string>>;
    try {
      own = checkedHeaders((await this.#hooks.headers(caller)) ?? {});
    } catch (cause) {
      throw new HeadersError(`headers failed: ${messageOf(cause)}`);
    }
    if (Object.keys(own).length === 0) return this.#pool.get("", entry);
    const key = sha256(JSON.stringify([caller.tenantId, caller.userId, own]));
    return this.#pool.get(key, { ...entry, headers: { ...entry.headers, ...own } });
  }

  /** Gives up a connection that has failed. The server may come back with other tools. */
  drop(connection: Connection): void {
    connection.retire();
    this.#listSoon();
  }

  async close(): Promise<void> {
    this.#closing.abort(new Error("The connection has been closed"));
    clearTimeout(this.#timer);
    await this.#pool.close();
  }

  async #list(): Promise<void> {
    try {
      const wasConnected = this.#listedOn?.isUsable;
      // A session that the server has forgotten is no outage.
      const tools = await this.#request().catch((error) => (wasConnected ? this.#request() : Promise.reject(error)));
      this.#isDown = false;
      this.#listIn(RELIST_MS);
      await this.#hooks.onListed(tools);
    } catch (error) {
      if (!this.#isDown && !this.isClosed) this.#hooks.onDown(this.withoutSecrets(reasonOf(error)));
      this.#isDown = this.#isStale = true;
      this.#listIn(this.#backOff());
      throw error;
    }
  }

  async #request(): Promise<McpToolListing[]> {
    const connection = await this.connectionFor({});
    try {
      if (connection !== this.#listedOn) await this.#watch(connection);
      this.#isStale = false;
      return await connection.use(() => listTools(connection.client, this.#closing.signal));
    } catch (error) {
      // A child is started again only once it has exited, as it may hold state and be at work.
      if (this.#entry.type !== "stdio") connection.retire();
      throw error;
    }
  }

  async #watch(connection: Connection): Promise<void> {
    const { client } = connection;
    this.#listedOn = connection;
    const whileCurrent = (react: () => void) => (): void => {
      if (this.#listedOn === connection) react();
    };
    const retry = whileCurrent(() => this.#listIn(this.#backOff()));
    client.setNotificationHandler("notifications/tools/list_changed", () => this.#listSoon());
    void connection.closed.then(retry);
    // Over HTTP, this is how a stream that has broken off shows.
    if (this.#entry.type !== "stdio") client.onerror = retry;
    if (client.getProtocolEra() !== "modern" || !client.getServerCapabilities()?.tools?.listChanged) return;
    const subscription = await client.listen({ toolsListChanged: true }).catch(() => undefined);
    void subscription?.closed.then(() => (this.#entry.type === "stdio" ? undefined : connection.retire()));
  }

  #listSoon(): void {
    this.#isStale = true;
    this.#listIn(SETTLE_MS);
  }

  /** An earlier time stands. */
  #listIn(ms: number): void {
    if (this.isClosed || performance.now() + ms >= this.#dueAt) return;
    clearTimeout(this.#timer);
    this.#dueAt = performance.now() + ms;
    this.#timer = setTimeout(() => {
      this.#dueAt = Number.POSITIVE_INFINITY;
      this.refresh().catch(() => {});
    }, ms).unref();
  }

  #backOff(): number {
    const isSteady = performance.now() - this.#failedAt > this.#retryMs + STEADY_MS && !this.#isDown;
    this.#retryMs = isSteady ? FIRST_RETRY_MS : Math.min(2 * this.#retryMs, SLOWEST_RETRY_MS);
    this.#failedAt = performance.now();
    return this.#retryMs;
  }

  withoutSecrets(text: string): string {
    const sent = this.#entry.type === "stdio" ? this.secrets : Object.values(this.#entry.headers);
    const values = sent.map((value) => value.replace(/^\w+ +/, "")).filter((value) => value.length >= 12);
    return values.reduce((masked, value) => masked.replaceAll(value, "[secret]"), text);
  }
}
