// Opens a client to a server, by whichever transport and era of the protocol the server speaks.

import {
  Client,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { messageOf } from "../../../define/errors.js";
import { unlessAborted } from "../../../shared/abort.js";
import { codeOf } from "../../../shared/errors.js";
import { ownVersion } from "../../../shared/own-package.js";
import { waitAtMost } from "../../../shared/timers.js";
import { httpStatusOf } from "../../remote/failures.js";
import { dropNullMeta } from "../../remote/null-meta.js";
import type { Entry, HttpEntry, StdioEntry } from "../config/entry.js";
import { ChildTransport } from "./child-transport.js";

/** `npx` and `docker` may have to download a server first. */
const CONNECT_MS = 120_000;

export async function connect(entry: Entry, signal: AbortSignal): Promise<Client> {
  return entry.type === "stdio" ? overStdio(entry, signal) : overHttp(entry, signal);
}

/** `initialize` comes first, since an older server may exit or fall silent on anything else. */
async function overStdio(entry: StdioEntry, signal: AbortSignal, mode: Mode = "legacy"): Promise<Client> {
  const transport = new ChildTransport(entry);
  try {
    return await open(transport, mode, signal);
  } catch (error) {
    if (mode === "legacy" && typeof codeOf(error) === "number") return overStdio(entry, signal, "auto");
    const isGone = messageOf(error).endsWith("onnection closed") || transport.pid === undefined;
    throw isGone && transport.ending ? new Error(transport.ending) : error;
  }
}

async function overHttp({ type, url, headers }: HttpEntry, signal: AbortSignal): Promise<Client> {
  const options = { requestInit: { headers }, redirectPolicy: "same-origin" } as const;
  const overSse = (): Promise<Client> => open(new SSEClientTransport(url, options) as Transport, "legacy", signal);
  if (type === "sse") return overSse();
  try {
    return await open(new StreamableHTTPClientTransport(url, options) as Transport, "auto", signal);
  } catch (error) {
    if (type === "http" || ![400, 404, 405].includes(httpStatusOf(error) ?? 0)) throw error;
    return overSse().catch(() => Promise.reject(error));
  }
}

type Mode = "legacy" | "auto";

async function open(transport: Transport, mode: Mode, signal: AbortSignal): Promise<Client> {
  signal.throwIfAborted();
  dropNullMeta(transport as object);
  const client = new Client({ name: "toolbay", version: ownVersion() }, { versionNegotiation: { mode }, logger: {} });
  try {
    const connected = unlessAborted(client.connect(transport, { timeout: CONNECT_MS }), signal);
    // An SSE transport's wait for its endpoint has no limit of its own.
    await waitAtMost(CONNECT_MS, connected);
    if (!client.getServerCapabilities()) throw new Error(`It didn't answer within ${CONNECT_MS} ms`);
    return client;
  } catch (error) {
    await transport.close().catch(() => {});
    throw error;
  }
}

/** Why a server can't be used, in words that quote nothing that it sent over HTTP, which may echo a credential. */
export function reasonOf(error: unknown): string {
  const status = httpStatusOf(error);
  if (status === 401 || status === 403 || (error as Error | null)?.name === "UnauthorizedError") {
    return "It refused the credentials. Toolbay doesn't sign in with OAuth, so give it a token in headers.";
  }
  if (status !== undefined) return `It answered with HTTP ${status}.`;
  let cause = error;
  for (let depth = 0; depth < 4 && (cause as Error | null)?.cause; depth++) cause = (cause as Error).cause;
  return `${(messageOf(cause) || String(codeOf(cause))).slice(0, 300).replace(/\.$/, "")}.`;
}
