/** The real MCP clients of both eras, and `toolbay mcp serve` for them to talk to. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import type { McpClient } from "toolbay/mcp";
import { BIN, root } from "./runtime.js";

export const SHOP = join(root, "__test__/fixtures/mcp-shop.mjs");

/** SDK 1 sends `initialize`, and SDK 2 is held to the stateless revision. */
export const ERAS = ["initialize", "stateless"] as const;
export type Era = (typeof ERAS)[number];

export interface Answer {
  content: { type: string; text?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
  text: string;
}

export interface Connected {
  client: McpClient & Pick<Client, "listTools" | "close" | "getInstructions">;
  call(
    name: string,
    args?: unknown,
    options?: { signal?: AbortSignal; onprogress?(progress: object): void },
  ): Promise<Answer>;
  /** What a stdio server has written to standard error. */
  log(): string;
  /** What the client couldn't make sense of. */
  errors: Error[];
}

interface ClientOptions {
  name?: string;
  headers?: Record<string, string>;
  onElicit?(params: { message: string }): object;
  onSample?(params: object): object;
}

export function capture(stream: Readable | null) {
  let text = "";
  stream?.on("data", (chunk) => {
    text += chunk;
  });
  return () => text;
}

/** Connects to a URL, or over stdio to Node with these arguments. */
export async function connect(era: Era, target: string | string[], options: ClientOptions = {}): Promise<Connected> {
  const { name = "test", headers = {}, onElicit, onSample } = options;
  const info = { name, version: "1.0.0" };
  const capabilities = { ...(onElicit && { elicitation: {} }), ...(onSample && { sampling: {} }) };
  const [Http, Stdio] = era === "initialize" ? [Http1, Stdio1] : [StreamableHTTPClientTransport, StdioClientTransport];
  const transport =
    typeof target === "string"
      ? new Http(new URL(target), { requestInit: { headers } })
      : new Stdio({ command: process.execPath, args: target, stderr: "pipe" });
  const log = capture("stderr" in transport ? (transport.stderr as Readable) : null);

  let client: Client | Client1;
  if (era === "initialize") {
    client = new Client1(info, { capabilities });
    if (onElicit) client.setRequestHandler(ElicitRequestSchema, ({ params }) => onElicit(params) as never);
    if (onSample) client.setRequestHandler(CreateMessageRequestSchema, ({ params }) => onSample(params) as never);
  } else {
    client = new Client(info, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
    if (onElicit) client.setRequestHandler("elicitation/create", ({ params }) => onElicit(params) as never);
  }
  const errors: Error[] = [];
  client.onerror = (error) => errors.push(error);
  await client.connect(transport as never);

  const call: Connected["call"] = async (tool, args, given) => {
    const params = { name: tool, arguments: args as Record<string, unknown> };
    const sent = client instanceof Client ? client.callTool(params, given) : client.callTool(params, undefined, given);
    const result = (await sent) as Omit<Answer, "text">;
    return { ...result, text: result.content.flatMap((part) => part.text ?? []).join("\n") };
  };
  return { client: client as Connected["client"], call, log, errors };
}

export interface Served {
  child: ChildProcessWithoutNullStreams;
  out(): string;
  log(): string;
  /** The exit code, once all that holds its pipes has gone. */
  ended: Promise<unknown>;
  stop(): Promise<unknown>;
}

export function serve(args: string[], node = process.execPath): Served {
  const child = spawn(node, [BIN, "mcp", "serve", ...args]);
  const ended = once(child, "close").then(([code, signal]) => code ?? signal);
  const stop = () => {
    child.kill();
    return ended;
  };
  return { child, out: capture(child.stdout), log: capture(child.stderr), ended, stop };
}

type Printed = { url: string; token: string; headers: { authorization: string } };

export async function serveHttp(args: string[], node?: string): Promise<Served & Printed> {
  const served = serve([...args, "--http", "--port", "0"], node);
  await Promise.race([
    once(served.child.stdout, "data"),
    served.ended.then(() => Promise.reject(new Error(served.log()))),
  ]);
  const [url = "", token = ""] = served.out().match(/^http\S+|tbm_\w+/g) ?? [];
  return { ...served, url, token, headers: { authorization: `Bearer ${token}` } };
}

export const idIn = ({ text }: { text: string }) => /tc_\w+/.exec(text)?.[0] ?? `no id in: ${text}`;

/** A request of the stateless era, as it is on the wire. */
export function statelessRequest(id: number, method: string, params: object = {}, capabilities: object = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": capabilities,
  };
  return { jsonrpc: "2.0", id, method, params: { ...params, _meta } };
}
