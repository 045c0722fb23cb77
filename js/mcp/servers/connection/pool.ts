// A server's connections: one for each caller's credentials, opened when it is first needed.

import type { Client } from "@modelcontextprotocol/client";
import { BoundedMap } from "../../../shared/bounded-map.js";
import { waitAtMost } from "../../../shared/timers.js";
import { Liveness } from "../../remote/liveness.js";
import type { RemoteServer } from "../../remote/send.js";
import type { Entry } from "../config/entry.js";
import { connect } from "./connect.js";

/** Past this, the least recently used is closed once its calls have ended. */
const MAX_CONNECTIONS = 100;
const GOODBYE_MS = 1000;

export class Connection implements RemoteServer {
  readonly client: Client;
  readonly liveness: Liveness;
  /** Resolves when it has closed, for any reason. */
  readonly closed: Promise<void>;
  readonly hasSession: boolean;
  #users = 0;
  #isRetired = false;
  #closing: Promise<void> | undefined;

  constructor(client: Client) {
    this.client = client;
    this.hasSession = client.transport?.sessionId !== undefined;
    this.liveness = new Liveness(client);
    this.closed = new Promise((resolve) => {
      client.onclose = () => {
        this.#isRetired = true;
        resolve();
      };
    });
  }

  get isUsable(): boolean {
    return !this.#isRetired;
  }

  async use<T>(work: () => Promise<T>): Promise<T> {
    this.#users++;
    try {
      return await work();
    } finally {
      if (--this.#users === 0 && this.#isRetired) void this.close();
    }
  }

  /** Takes no more calls, and closes when those that it has are over. */
  retire(): void {
    this.#isRetired = true;
    if (this.#users === 0) void this.close();
  }

  close(): Promise<void> {
    this.#isRetired = true;
    const transport = this.client.transport as { terminateSession?(): Promise<void> } | undefined;
    this.#closing ??= waitAtMost(GOODBYE_MS, Promise.resolve(transport?.terminateSession?.()))
      .catch(() => {})
      .then(() => this.client.close())
      .catch(() => {});
    return this.#closing;
  }
}

export class Pool {
  readonly #signal: AbortSignal;
  readonly #byKey = new BoundedMap<string, Promise<Connection>>(MAX_CONNECTIONS, (dropped) => {
    dropped.then((connection) => connection.retire()).catch(() => {});
  });
  /** Those that are opening, and those that have yet to close. */
  readonly #all = new Set<Promise<Connection>>();

  /** `signal` stops the connections that are still opening. */
  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  /** Callers share a connection only if they have the same key. */
  async get(key: string, entry: Entry): Promise<Connection> {
    const opening = this.#byKey.get(key) ?? this.#open(key, entry);
    this.#byKey.touch(key, opening);
    const connection = await opening;
    if (connection.isUsable) return connection;
    if (this.#byKey.get(key) === opening) this.#byKey.set(key, this.#open(key, entry));
    return this.#byKey.get(key) ?? this.get(key, entry);
  }

  #open(key: string, entry: Entry): Promise<Connection> {
    const opening = connect(entry, this.#signal).then((client) => new Connection(client));
    const forget = (): void => {
      this.#all.delete(opening);
      if (this.#byKey.get(key) === opening) this.#byKey.delete(key);
    };
    this.#all.add(opening);
    opening.then((connection) => connection.closed.then(forget), forget);
    return opening;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#all].map(async (opening) => (await opening).close()));
  }
}
