// The HTTP sessions of clients that send `initialize`. Without one they could neither cancel a call nor be asked anything.

import { randomUUID } from "node:crypto";
import { type Server, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { isObject } from "../define/fields.js";
import { newSession } from "./service.js";

/** Most clients leave without saying so. Past this, the one that has been quiet longest must initialise again. */
const MOST_SESSIONS = 1000;

interface Session {
  /** Its id is no credential: only the caller who began it may use it. */
  readonly owner: string;
  readonly transport: WebStandardStreamableHTTPServerTransport;
}

export class Sessions {
  /** The most recently used is last. */
  readonly #open = new Map<string, Session>();
  readonly #serverFor: (session: string) => Server;

  constructor(serverFor: (session: string) => Server) {
    this.#serverFor = serverFor;
  }

  async begin(owner: string, request: Request, parsedBody: unknown): Promise<Response> {
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: async (id) => {
        this.#open.set(id, { owner, transport });
        const [quietest] = this.#open.values();
        if (this.#open.size > MOST_SESSIONS) await quietest?.transport.close();
      },
    });
    transport.onclose = () => this.#open.delete(transport.sessionId ?? "");
    await this.#serverFor(newSession()).connect(transport);
    return transport.handleRequest(request, { parsedBody });
  }

  /** Answers a request within its session, or gives nothing if the caller has none of that id. */
  async continue(id: string, owner: string, request: Request, parsedBody: unknown): Promise<Response | undefined> {
    const session = this.#open.get(id);
    if (session?.owner !== owner) return undefined;
    this.#open.delete(id);
    this.#open.set(id, session);
    // The server sends nothing but within a request, so it offers no stream to listen on.
    if (request.method === "GET") return new Response(null, { status: 405, headers: { allow: "POST, DELETE" } });
    const response = await session.transport.handleRequest(request, { parsedBody });
    // A cancelled request gets no answer, so nothing else would end its stream.
    if (isObject(parsedBody) && parsedBody.method === "notifications/cancelled" && isObject(parsedBody.params)) {
      session.transport.closeSSEStream(parsedBody.params.requestId as string | number);
    }
    return response;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.values()].map(({ transport }) => transport.close()));
  }
}
