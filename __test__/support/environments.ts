/** Packages, servers and stand-ins for the tests of environments. */
import { readFileSync } from "node:fs";
import { getRequestListener } from "@hono/node-server";
import { bindTool, type ModelRequest, type Runtime } from "toolbay";
import { expect, onTestFinished, vi } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import { listen } from "./loopback.js";
import { eventually, scratchFolder, writeFiles } from "./runtime.js";

export const TOOLS = new URL("../fixtures/env-tools.mjs", import.meta.url);
export const ANY = { type: "object", additionalProperties: true } as const;
export const USAGE = { inputTokens: 1, outputTokens: 2, totalTokens: 3 };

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
