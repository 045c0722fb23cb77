// An HTTP server of its own, on loopback only.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { NodeIncomingMessageLike } from "@modelcontextprotocol/node";
import { messageOf, ToolbayError } from "../define/errors.js";
import type { Rule } from "../define/fields.js";
import { checkOptions } from "../define/option-rules.js";
import type { Runtime } from "../runtime/types.js";
import { safeOnError } from "../shared/warn.js";
import { createMcpHandler, HANDLER_OPTIONS, type McpHandlerOptions, refusal } from "./handler.js";
import { MESSAGE_BYTES } from "./options.js";
import { hasToken, newToken, TOKEN } from "./token.js";

const HOST = "127.0.0.1";
const PATH = "/mcp";
const PORT: Rule = [
  (port) => Number.isInteger(port) && Number(port) >= 0 && Number(port) <= 65_535,
  "a whole number from 0 to 65535",
];

export interface McpHttpOptions extends McpHandlerOptions {
  /** 0, the default, takes any free port. */
  readonly port?: number | undefined;
  /** What a client must send: 32 characters or more. By default it is random, or there is none if `identify` is given. */
  readonly token?: string | undefined;
}

export interface McpHttpServer {
  /** Where clients connect. It holds the token, so keep it secret. */
  readonly url: string;
  /** A client may send this as `Authorization: Bearer TOKEN`, to the URL without its query. */
  readonly token: string | undefined;
  /** Cancels the calls that are running, and stops listening. The runtime stays open. */
  close(): Promise<void>;
}

/** Serves a runtime's tools to MCP clients of both eras, at `http://127.0.0.1:PORT/mcp`. */
export async function serveMcpHttp(runtime: Runtime<unknown>, options: McpHttpOptions = {}): Promise<McpHttpServer> {
  checkOptions("serveMcpHttp", options, { ...HANDLER_OPTIONS, port: PORT, token: TOKEN });
  const { port = 0, identify, token = identify ? undefined : newToken(), ...others } = options;
  const handler = createMcpHandler(runtime, {
    ...others,
    identify(request) {
      if (token !== undefined && !hasToken(request, token)) {
        return refusal(401, "This server needs its token, in an Authorization header of the Bearer scheme.");
      }
      return identify ? identify(request) : {};
    },
  });
  const fetch = async (request: Request): Promise<Response> =>
    new URL(request.url).pathname === PATH ? handler.fetch(request) : refusal(404, `MCP is served at ${PATH}.`);
  const { toNodeHandler } = await import("@modelcontextprotocol/node");
  const onerror = safeOnError(options.onError);
  const listener = toNodeHandler({ fetch }, { onerror, maxRequestBodySize: MESSAGE_BYTES });

  const server = createServer(
    (request, response) => void listener(request as NodeIncomingMessageLike, response).catch(onerror),
  );
  try {
    await once(server.listen(port, HOST), "listening");
  } catch (cause) {
    const advice = "Choose another, or 0 for any that is free.";
    throw new ToolbayError("invalid_argument", `Can't listen on port ${port} (${messageOf(cause)}). ${advice}`, {
      cause,
    });
  }
  const query = token === undefined ? "" : `?${new URLSearchParams({ token })}`;
  return {
    url: `http://${HOST}:${(server.address() as AddressInfo).port}${PATH}${query}`,
    token,
    async close() {
      const stopped = new Promise((resolve) => server.close(resolve));
      await handler.close();
      server.closeAllConnections();
      await stopped;
    },
  };
}
