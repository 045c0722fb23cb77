// A Node server for a Fetch handler, which finishes its answers before it stops.

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { setImmediate } from "node:timers";
import { getRequestListener } from "@hono/node-server";
import { messageOf, ToolbayError } from "../../define/errors.js";
import { waitAtMost } from "../../shared/timers.js";
import { type RequestWithBody, WHOLE_BODY } from "./body.js";
import { failure, Refusal } from "./errors.js";

/** Longer than a load balancer usually keeps an idle connection. */
const KEEP_ALIVE_MS = 75_000;

export interface Listening {
  readonly url: string;
  /** Takes no more connections. */
  stop(): void;
  /** Waits up to `graceMs` for the responses in progress, and closes every connection. */
  disconnect(graceMs: number): Promise<void>;
}

export async function listen(
  fetch: (request: Request) => Promise<Response>,
  host: string,
  port: number,
): Promise<Listening> {
  const answering = new Set<ServerResponse>();
  function forget(this: ServerResponse): void {
    answering.delete(this);
  }
  const listener = getRequestListener(
    (request, { incoming }) => fetch(withWholeBody(request, incoming as IncomingMessage)),
    {
      errorHandler: () =>
        failure(new Refusal("invalid_argument", "The request's path or Host is not valid."), () => {}),
    },
  );
  // The requests of one tick of the event loop are served together. Each step then runs for all of them while its code
  // is in the processor's cache, which under load halves their cost.
  let arrived: [IncomingMessage, ServerResponse][] = [];
  function serveArrived(): void {
    const batch = arrived;
    arrived = [];
    // Nothing would end a stream or a call whose client has gone already.
    for (const [request, response] of batch) if (!response.closed) void listener(request, response);
  }
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    // A stream isn't waited for, as its client may never read the last bytes.
    if (!/\/events(\?|$)/.test(request.url ?? "")) answering.add(response.on("close", forget));
    if (arrived.push([request, response]) === 1) setImmediate(serveArrived);
  });
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const advice = "Choose another --host or --port. Port 0 takes any that is free.";
    throw new ToolbayError(
      "invalid_argument",
      `Can't listen on ${host}, port ${port} (${messageOf(cause)}). ${advice}`,
    );
  }
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    stop() {
      server.close();
      for (const response of answering) response.shouldKeepAlive = false;
    },
    async disconnect(graceMs) {
      await waitAtMost(graceMs, Promise.allSettled([...answering].map((response) => once(response, "close"))));
      server.closeAllConnections();
    },
  };
}

/** Most bodies have arrived with their headers, and are quicker to take whole than to read through the request. */
function withWholeBody(request: RequestWithBody, incoming: IncomingMessage): Request {
  const { readableLength: bytes, complete, destroyed, headers } = incoming;
  const isWhole = complete && !destroyed && bytes > 0 && bytes === Number(headers["content-length"]);
  if (isWhole) request[WHOLE_BODY] = incoming.read();
  return request;
}
