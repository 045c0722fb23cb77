/** Clients of the HTTP API, and the processes that serve it. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Runtime, RuntimeOptions } from "toolbay";
import { Agent } from "toolbay/agent";
import { type ApiHandlerOptions, type ApiKeyOptions, createApiHandler } from "toolbay/server";
import { expect, onTestFinished, vi } from "vitest";
import { model, skills, tools } from "../fixtures/server-tools.mjs";
import { BIN, open, root, scratchFolder } from "./runtime.js";

// biome-ignore lint/suspicious/noExplicitAny: tests look into whatever JSON came back
export type Json = any;
type Fetch = (request: Request) => Promise<Response>;

export const eventually = <T>(check: () => T | Promise<T>, timeout = 45_000) =>
  vi.waitFor(check, { timeout, interval: 50 });

export function client(key: string | undefined, url = "http://127.0.0.1", send: Fetch = fetch) {
  const raw = (path: string, init: RequestInit = {}) =>
    send(
      new Request(url + path, {
        ...init,
        headers: { ...(key && { authorization: `Bearer ${key}` }), ...init.headers },
      }),
    );
  const read = async (response: Response) => {
    const text = await response.text();
    return { status: response.status, headers: response.headers, text, body: JSON.parse(text) as Json };
  };
  const get = async (path: string) => read(await raw(path));
  return {
    raw,
    get,
    /** A string is sent as it is. */
    async post(path: string, body: unknown = {}, headers = {}, init: RequestInit = {}) {
      const text = typeof body === "string" ? body : JSON.stringify(body);
      const all = { "content-type": "application/json", ...headers };
      return read(await raw(path, { method: "POST", body: text, headers: all, ...init }));
    },
    stream: async (path: string, headers = {}) => readEvents(await raw(path, { headers })),
    /** Reads a call or a run until it has the status. */
    until: (path: string, status: string): Promise<Json> =>
      eventually(async () => {
        const { body } = await get(path);
        if (body.status !== status) throw new Error(`${path} is not ${status}: ${JSON.stringify(body)}`);
        return body;
      }),
  };
}

export type Client = ReturnType<typeof client>;

/** Reads server-sent events only when asked. Each has its SSE id as `eventId`. */
export function readEvents(response: Response) {
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  const decoder = new TextDecoder();
  let text = "";
  const cancel = () => reader.cancel().catch(() => {});
  onTestFinished(cancel);
  /** Up to the first event of the type, or else to the end. */
  async function upTo(type?: string): Promise<Json[]> {
    const events: Json[] = [];
    for (;;) {
      const end = text.indexOf("\n\n");
      if (end < 0) {
        const { value } = await reader.read();
        if (!value) return events;
        text += decoder.decode(value, { stream: true });
        continue;
      }
      const [, eventId, name, data] = /^(?:id: (\d+)\n)?event: (\w+)\ndata: (.*)$/s.exec(text.slice(0, end)) ?? [];
      text = text.slice(end + 2);
      if (data) events.push({ ...JSON.parse(data), type: name, eventId });
      if (name && name === type) return events;
    }
  }
  return { upTo, cancel };
}

/** The Fetch handler, in this process. */
export async function handle(served: Runtime<unknown> | Agent, options: ApiHandlerOptions = {}) {
  const errors: unknown[] = [];
  const api = createApiHandler(served, { onError: (error) => errors.push(error), ...options });
  onTestFinished(() => api.close({ graceMs: 0 }));
  const using = (key: string | undefined) => client(key, undefined, api.fetch);
  const as = async (key: ApiKeyOptions = {}) =>
    using((await api.keys.create({ tenantId: "acme", scopes: ["call", "approve"], ...key })).key);
  return { api, errors, as, using, acme: await as({ name: "desk" }) };
}

export interface Started {
  readonly child: ChildProcess;
  /** What it printed once it was ready. */
  readonly url: string;
  readonly key: string | undefined;
  readonly approverKey: string | undefined;
  log(): string;
  stop(signal: NodeJS.Signals): Promise<number | null>;
}

/** Starts `toolbay serve` or `toolbay worker`, which is killed when the test ends. */
export async function start(args: string[], { env = {}, cwd = root } = {}): Promise<Started> {
  const port = args[0] === "serve" && !args.includes("--port") ? ["--port", "0"] : [];
  const child = spawn(process.execPath, [BIN, ...args, ...port, "--json"], { cwd, env: { ...process.env, ...env } });
  const exited = once(child, "exit").then(([code]) => code as number | null);
  const stop = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(async () => void (await stop("SIGKILL")));
  let [out, log] = ["", ""];
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  const printed = await new Promise<Json>((resolve, reject) => {
    child.stdout.on("data", (chunk) => {
      out += chunk;
      if (out.endsWith("\n}\n")) resolve(JSON.parse(out));
    });
    exited.then(() => reject(new Error(`It did not start:\n${log}`)));
  });
  if (printed.error) throw new Error(printed.error.message);
  return { child, url: printed.url, key: printed.key, approverKey: printed.approverKey, log: () => log, stop };
}

export const SAMPLE_TOOLS = join(root, "__test__/fixtures/server-tools.mjs");
export const AGENT = join(root, "__test__/fixtures/server-agent.mjs");

/** A run's body, for the sample model: each argument is a turn of `[name, arguments]`. */
export const turns = (...calls: [string, unknown][][]) => ({ prompt: JSON.stringify(calls) });

/** A folder for a store, and for the file where the sample tools say that they have started or were aborted. */
export function toolLog() {
  const folder = scratchFolder();
  const [store, log, go] = ["calls.db", "log", "go"].map((name) => join(folder, name)) as [string, string, string];
  writeFileSync(log, "");
  vi.stubEnv("TOOL_LOG", log);
  onTestFinished(() => void vi.unstubAllEnvs());
  const lines = () => readFileSync(log, "utf8").split("\n").slice(0, -1);
  return {
    folder,
    store,
    /** For a tool's `until`. */
    go,
    letGo: () => writeFileSync(go, ""),
    lines,
    starts: () => lines().flatMap((line) => (line.startsWith("start ") ? [line.slice(6)] : [])),
    logged: (line: string) => eventually(() => expect(lines()).toContain(line)),
  };
}

/** The sample tools behind a Fetch handler, on a store that other servers may share. */
export function sampleApi(options: Omit<RuntimeOptions, "model"> = {}, handlerOptions: ApiHandlerOptions = {}) {
  const runtime = open({ tools, skills, ...options });
  return handle(new Agent({ model, runtime }), handlerOptions).then((handled) => ({ ...handled, runtime }));
}
