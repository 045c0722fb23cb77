import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  type ClientCapabilities,
  type Implementation,
  type Server,
  type ServerContext,
} from "@modelcontextprotocol/server";

const FIRST_STATELESS_REVISION = "2026-07-28";

/** One request, and what is known of the client that made it. */
export interface Exchange {
  readonly context: ServerContext;
  /** A `stateless` client describes itself in each request, and takes no requests from the server. */
  readonly era: "stateless" | "initialize";
  readonly capabilities: ClientCapabilities;
  /** The name that the client gives, unverified. */
  readonly clientName: string;
}

export function exchangeOf(server: Server, context: ServerContext): Exchange {
  if ((server.getNegotiatedProtocolVersion() ?? "") < FIRST_STATELESS_REVISION) {
    const [capabilities = {}, client] = [server.getClientCapabilities(), server.getClientVersion()];
    return { context, era: "initialize", capabilities, clientName: client?.name ?? "" };
  }
  const envelope = (context.mcpReq.envelope ?? {}) as {
    [CLIENT_CAPABILITIES_META_KEY]?: ClientCapabilities;
    [CLIENT_INFO_META_KEY]?: Implementation;
  };
  const [capabilities = {}, client] = [envelope[CLIENT_CAPABILITIES_META_KEY], envelope[CLIENT_INFO_META_KEY]];
  return { context, era: "stateless", capabilities, clientName: client?.name ?? "" };
}
