// Node can't move a file descriptor, so the only way to keep the user's code from the client's pipes is another process.
// The command runs again in a child whose standard output is our standard error, and which has the protocol on two others.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { Socket } from "node:net";
import { type Readable, Writable } from "node:stream";
import { waitAtMost } from "../shared/timers.js";

const CHILD_VARIABLE = "TOOLBAY_MCP_ISOLATED";
const [INPUT_FD, OUTPUT_FD] = [3, 4];
/** How long the child has to stop by itself, which it can't while a tool blocks its event loop. */
const STOP_MS = 5000;

/** In the child, the streams that lead to the client. */
export function isolatedStreams(): { input: Readable; output: Writable } | undefined {
  if (process.env[CHILD_VARIABLE] === undefined) return undefined;
  // A tool may start a server of its own.
  delete process.env[CHILD_VARIABLE];
  const input = new Socket({ fd: INPUT_FD, readable: true, writable: false });
  const output = new Socket({ fd: OUTPUT_FD, readable: false, writable: true });
  return { input, output };
}

/** The streams that lead to the client, for a server that needs no child. */
export function ownStreams(): { input: Readable; output: Writable } {
  const write = realWrite();
  const output = new Writable({ decodeStrings: false, write: (chunk, _encoding, done) => write(chunk, done) });
  return { input: process.stdin, output };
}

/** The CLI has pointed `process.stdout.write` at standard error, and the prototype still has the real one. */
function realWrite(): Writable["write"] {
  return (Object.getPrototypeOf(process.stdout) as Writable).write.bind(process.stdout);
}

/** Runs this command again as the child, forwards its messages, and resolves to its exit code. */
export async function isolate(): Promise<number> {
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    stdio: ["ignore", process.stderr, process.stderr, "pipe", "pipe"],
    env: { ...process.env, [CHILD_VARIABLE]: "1" },
    windowsHide: true,
  });
  const [requests, answers] = [child.stdio[INPUT_FD] as Writable, child.stdio[OUTPUT_FD] as Readable];
  let stopping = false;
  const stop = (signal?: NodeJS.Signals): void => {
    stopping = true;
    if (signal) child.kill(signal);
    setTimeout(() => child.kill("SIGKILL"), STOP_MS);
  };

  process.stdin.pipe(requests).on("error", () => {});
  process.stdin.on("end", stop).on("error", () => stop("SIGTERM"));
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop("SIGTERM"));
  const write = realWrite();
  process.stdout.on("error", () => stop("SIGTERM"));
  const forwarded = (async () => {
    for await (const chunk of answers) await new Promise((written) => write(chunk, written));
  })().catch(() => {});

  const [code, signal] = (await once(child, "exit")) as [number | null, string | null];
  await waitAtMost(STOP_MS, forwarded);
  if (code === null && !stopping) throw new Error(`The server was ended by ${signal}.`);
  return code ?? 0;
}
