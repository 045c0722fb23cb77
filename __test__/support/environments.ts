/** Packages, servers and stand-ins for the tests of environments. */
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import { bindTool, type ModelRequest, type Runtime } from "toolbay";
import { expect, onTestFinished, vi } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import { scratchFolder } from "./runtime.js";

export const TOOLS = new URL("../fixtures/env-tools.mjs", import.meta.url);
export const ANY = { type: "object", additionalProperties: true } as const;
export const USAGE = { inputTokens: 1, outputTokens: 2, totalTokens: 3 };

export function writeFiles(folder: string, files: Record<string, string | object>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), typeof content === "string" ? content : JSON.stringify(content));
  }
  return folder;
}

/** The folder of an installed package, `probes`, whose `./runtime` has the fixture's tools. */
export const library = (runtime = `export * from "${TOOLS}";`) =>
  writeFiles(scratchFolder(), {
    "package.json": { name: "probes", version: "1.0.0", type: "module", exports: { "./runtime": "./runtime.js" } },
    "runtime.js": runtime,
  });

export const implementation = (name: string) => ({
  package: "probes",
  version: "1.0.0",
  entry: "./runtime",
  export: name,
});

/** A client's view of one of the fixture's tools, which knows none of its rules. */
export const bound = (name: string, metadata: object = {}, from = library()) =>
  bindTool({ name, input: ANY, options: ANY, ...metadata }, implementation(name), { from });

/** The runtime, with a function for its model. */
export function withModel(runtime: Runtime, answer: (request: ModelRequest) => string | Promise<string>) {
  const generate = async (request: ModelRequest) => ({ text: await answer(request), usage: USAGE });
  return internalsOf(runtime).view({ generate }) as Runtime;
}

/** Resolves to the call's id and the event's data, once a tool says that it is waiting. */
export const waiting = (runtime: Runtime) =>
  new Promise<{ id: string; pid: number; grandchild: number }>((resolve) => {
    runtime.on(
      "tool_event",
      ({ id, kind, data }) =>
        kind === "waiting" && resolve({ id, ...(data as never as { pid: number; grandchild: number }) }),
    );
  });

export const eventually = <T>(check: () => T) => vi.waitFor(check, { timeout: 30_000, interval: 20 });

/** A process that has ended, but that nobody has reaped, doesn't count. */
export function isRunning(pid: number) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export const ended = (...pids: number[]) => eventually(() => expect(pids.filter(isRunning)).toEqual([]));

/** A loopback server, which is stopped when the test ends. */
export async function listen(listener: RequestListener, port = 0) {
  const server = createServer(listener).listen(port, "127.0.0.1");
  await once(server, "listening");
  const stop = () => new Promise<unknown>((closed) => server.close(closed).closeAllConnections());
  onTestFinished(async () => void (await stop()));
  const address = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${address.port}`, port: address.port, stop };
}

export const serve = (handler: (request: Request) => Response | Promise<Response>, port = 0) =>
  listen(getRequestListener(handler, { overrideGlobalObjects: false }), port);

/** Gives the test a cache of its own. */
export function freshCache() {
  const folder = scratchFolder();
  vi.stubEnv("TOOLBAY_CACHE_DIR", folder);
  onTestFinished(() => void vi.unstubAllEnvs());
  return folder;
}

export const fault = (reason: string) => ({ code: "environment_error", details: { reason } });
