// The HTTP sessions of clients that send `initialize`. Without one they could neither cancel a call nor be asked anything.

import { randomUUID } from "node:crypto";
import { type Server, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { isObject } from "../define/fields.js";
import { BoundedMap } from "../shared/bounded-map.js";
import { newSession } from "./service.js";

/** Most clients never end their session. Past this, the least recently used is closed. */
const MAX_SESSIONS = 1000;

interface Session {
  /** Its id is no credential: only the caller who began it may use it. */
  readonly owner: string;
  readonly server: Server;
  readonly transport: WebStandardStreamableHTTPServerTransport;
}

export class Sessions {
  readonly #open = new BoundedMap<string, Session>(
    MAX_SESSIONS,
    ({ transport }) => void transport.close().catch(() => {}),
  );
  readonly #serverFor: (session: string) => Server;

  constructor(serverFor: (session: string) => Server) {
    this.#serverFor = serverFor;
  }

  async begin(owner: string, request: Request, parsedBody: unknown): Promise<Response> {
    const server = this.#serverFor(newSession());
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void this.#open.set(id, { owner, server, transport }),
    });
    transport.onclose = () => this.#open.delete(transport.sessionId ?? "");
    await server.connect(transport);
    return transport.handleRequest(request, { parsedBody });
  }

  /** Answers a request within its session, or gives nothing if the caller has none of that id. */
  async continue(id: string, owner: string, request: Request, parsedBody: unknown): Promise<Response | undefined> {
    const session = this.#open.get(id);
    if (session?.owner !== owner) return undefined;
    this.#open.touch(id, session);
    const response = await session.transport.handleRequest(request, { parsedBody });
    // A cancelled request gets no answer, so nothing else would end its stream.
    if (isObject(parsedBody) && parsedBody.method === "notifications/cancelled" && isObject(parsedBody.params)) {
      session.transport.closeSSEStream(parsedBody.params.requestId as string | number);
    }
    return response;
  }

  async announceToolChange(): Promise<void> {
    await Promise.allSettled([...this.#open.values()].map(({ server }) => server.sendToolListChanged()));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.values()].map(({ transport }) => transport.close()));
  }
}
