// Serves one client, over standard input and output or any other transport that is a connection.

import { PassThrough, type Readable, Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import type { Server, Transport } from "@modelcontextprotocol/server";
import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { misuse } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { checkOptions, hasMethods, type Rules } from "../define/option-rules.js";
import type { Runtime } from "../runtime/types.js";
import { waitAtMost } from "../shared/timers.js";
import { safeOnError } from "../shared/warn.js";
import { type McpServerOptions, MESSAGE_BYTES, SERVER_OPTIONS } from "./options.js";
import { newSession, Service } from "./service.js";

/** How long calls may go on after the input has ended, so that requests which were piped in get their answers. */
const LAST_ANSWERS_MS = 500;

export interface McpServeOptions extends McpServerOptions {
  /** In place of standard input and output. */
  readonly streams?: { readonly input: Readable; readonly output: Writable } | undefined;
  /** A server transport of the SDK, in place of streams. */
  readonly transport?: Transport | undefined;
}

const OPTIONS: Rules = {
  ...SERVER_OPTIONS,
  streams: [
    (value) => isObject(value) && hasMethods(value.input, "pipe") && hasMethods(value.output, "write"),
    "Node streams, as in { input, output }",
  ],
  transport: [(value) => hasMethods(value, "start", "send", "close"), "a server transport of the MCP SDK"],
};

export interface McpConnection {
  /** Resolves when the client has gone or `close` was called, and the calls that were running have been cancelled. */
  readonly closed: Promise<void>;
  /** Ends the connection. The runtime stays open. */
  close(): Promise<void>;
}

/** Serves a runtime's tools to one MCP client of either era. Over stdio, what the app prints goes to stderr meanwhile. */
export function serveMcp(runtime: Runtime<unknown>, options: McpServeOptions = {}): McpConnection {
  checkOptions("serveMcp", options, OPTIONS);
  if (options.streams && options.transport) throw misuse("serveMcp: give either streams or transport, not both.");
  let server: Server | undefined;
  const service = new Service(runtime, options, async () => server?.sendToolListChanged());
  const { transport, release } = options.transport
    ? { transport: options.transport, release: () => {} }
    : overStreams(options.streams ?? takeStdio(), service);

  const session = newSession();
  const onerror = safeOnError(options.onError);
  const handle = serveStdio(() => (server = service.server({ session })), { transport, onerror });
  const closed = new Promise<void>((resolve) => {
    const { onclose } = transport;
    transport.onclose = () => {
      onclose?.();
      resolve();
    };
  }).then(async () => {
    await service.close();
    await release();
  });
  return { closed, close: () => handle.close().then(() => closed) };
}

interface Streams {
  readonly input: Readable;
  readonly output: Writable;
  readonly restore?: () => void;
}

function overStreams(
  { input, output, restore }: Streams,
  service: Service,
): { transport: Transport; release(): Promise<void> } {
  const messages = input.pipe(new PassThrough(), { end: false });
  const transport = new StdioServerTransport(messages, output, { maxBufferSize: MESSAGE_BYTES });
  // Each message that waits for a slow client adds listeners.
  output.setMaxListeners(0);
  const end = async (): Promise<void> => {
    await setImmediate();
    await waitAtMost(LAST_ANSWERS_MS, service.idle());
    await setImmediate();
    await transport.close();
  };
  if (input.readableEnded || input.destroyed) void end();
  for (const event of ["end", "close", "error"]) input.once(event, end);
  return {
    transport,
    async release() {
      input.unpipe(messages).pause();
      if (output.writable) await new Promise((flushed) => output.write("", flushed));
      restore?.();
    },
  };
}

function takeStdio(): Streams {
  const { stdin, stdout, stderr } = process;
  const { write } = stdout;
  const output = new Writable({ write: (chunk, encoding, done) => write.call(stdout, chunk, encoding, done) });
  stdout.on("error", (error) => output.destroy(error));
  stdout.write = stderr.write.bind(stderr);
  return {
    input: stdin,
    output,
    restore() {
      stdout.write = write;
    },
  };
}
