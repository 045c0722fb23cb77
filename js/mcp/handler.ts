// MCP's Streamable HTTP, as a function from a request to a response.

import {
  createMcpHandler as createStatelessHandler,
  isInitializeRequest,
  localhostAllowedHostnames,
  readRequestBody,
  validateHostHeader,
  validateOriginHeader,
} from "@modelcontextprotocol/server";
import { misuse } from "../define/errors.js";
import { checkOptions, FUNCTION, hasMethods, isStrings, type Rules } from "../define/option-rules.js";
import type { Runtime } from "../runtime/types.js";
import { safeOnError } from "../shared/warn.js";
import { IDENTITY_OPTIONS, type McpIdentity, type McpServerOptions, MESSAGE_BYTES, SERVER_OPTIONS } from "./options.js";
import { Service } from "./service.js";
import { Sessions } from "./sessions.js";

export interface McpHandlerOptions extends McpServerOptions {
  /** The host names that `Host` and `Origin` may have, which stops DNS rebinding. Loopback's by default. */
  readonly hosts?: readonly string[] | undefined;
  /** Says who made a request, from its headers. A `Response` is sent in place of an answer, and nothing means 401. */
  readonly identify?: ((request: Request) => Identified | PromiseLike<Identified>) | undefined;
}

type Identified = McpIdentity | Response | undefined;

export interface McpHandler {
  fetch(request: Request): Promise<Response>;
  /** Cancels the calls that are running, and ends every session. The runtime stays open. */
  close(): Promise<void>;
}

export const HANDLER_OPTIONS: Rules = {
  ...SERVER_OPTIONS,
  hosts: [isStrings, "an array of host names"],
  identify: FUNCTION,
};

/** Serves a runtime's tools to MCP clients of both eras, from a route of the app's own HTTP server. */
export function createMcpHandler(runtime: Runtime<unknown>, options: McpHandlerOptions = {}): McpHandler {
  checkOptions("createMcpHandler", options, HANDLER_OPTIONS);
  const { hosts = localhostAllowedHostnames(), identify } = options;
  const service: Service = new Service(runtime, options, async () => {
    stateless.notify.toolsChanged();
    await sessions.announceToolChange();
  });
  const onerror = safeOnError(options.onError);
  const identities = new WeakMap<Request, McpIdentity>();
  const stateless = createStatelessHandler(
    ({ requestInfo }) => service.server({ identity: () => requestInfo && identities.get(requestInfo) }),
    { onerror },
  );
  const sessions = new Sessions((session) =>
    service.server({ session, identity: ({ context }) => context.http?.req && identities.get(context.http.req) }),
  );
  let open = true;

  async function fetch(request: Request): Promise<Response> {
    if (!hasMethods(request?.headers, "get"))
      throw misuse("fetch takes a web Request. For Node's own, use serveMcpHttp.");
    if (!open) return refusal(503, "The server has closed.");
    const host = validateHostHeader(request.headers.get("host") ?? new URL(request.url).host, [...hosts]);
    const verdict = host.ok ? validateOriginHeader(request.headers.get("origin"), [...hosts]) : host;
    if (!verdict.ok) return refusal(403, `${verdict.message}. This server answers only for ${hosts.join(", ")}.`);

    const identity = identify ? await identify(request) : {};
    if (!identity) return refusal(401, "The request is not authorised.");
    if (typeof identity === "object" && "headers" in identity) return identity;
    checkOptions("What identify gave", identity, IDENTITY_OPTIONS);
    identities.set(request, identity);

    let parsedBody: unknown;
    if (request.method === "POST") {
      const body = await readRequestBody(request, MESSAGE_BYTES);
      if (body.tooLarge) return refusal(413, `A message may take ${MESSAGE_BYTES} bytes at most.`);
      try {
        parsedBody = JSON.parse(body.text);
      } catch {
        return refusal(400, "The request's body is not JSON.", -32700);
      }
    }

    const owner = JSON.stringify([identity.tenantId, identity.userId]);
    const sessionId = request.headers.get("mcp-session-id");
    if (isInitializeRequest(parsedBody)) return sessions.begin(owner, request, parsedBody);
    if (sessionId === null) return stateless.fetch(request, { parsedBody });
    return (
      (await sessions.continue(sessionId, owner, request, parsedBody)) ?? refusal(404, "Session not found", -32001)
    );
  }

  return {
    fetch,
    async close() {
      open = false;
      await Promise.all([stateless.close(), sessions.close()]);
      await service.close();
    },
  };
}

export function refusal(status: number, message: string, code = -32000): Response {
  const headers = status === 401 ? { "www-authenticate": "Bearer" } : {};
  return Response.json({ jsonrpc: "2.0", id: null, error: { code, message } }, { status, headers });
}
