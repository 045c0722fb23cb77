/** The guests, and short ways to run the one that does as it is told (`guests/probe`). */
import { execFile, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { type CallResult, component, createRuntime, type Runtime, tool, wasmEnv } from "toolbay";
import { onTestFinished } from "vitest";
import { BIN } from "./runtime.js";
import { skipsWithout } from "./skipping.mjs";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const CLERK = join(root, "guests/clerk.wasm");
export const ECHO = join(root, "guests/echo.wasm");
export const FICKLE = join(root, "guests/fickle.wasm");
export const PROBE = join(root, "guests/probe.wasm");
export const TYPED = join(root, "guests/typed.wasm");
export const ANY_OBJECT = { type: "object", additionalProperties: true } as const;

export type Step = { op: string } & Record<string, unknown>;
export type StepResult = { ok?: unknown; err?: string };
type RuntimeOptions = NonNullable<Parameters<typeof createRuntime>[0]>;

/** A runtime that is closed when the test ends. */
export function runtimeWith(options: RuntimeOptions): Runtime {
  const runtime = createRuntime(options);
  onTestFinished(() => runtime.close({ graceMs: 0 }));
  return runtime;
}

/** A tool named `guest` that takes any object. */
export function guestTool(...source: Parameters<typeof component>) {
  return tool({ name: "guest", description: "A guest.", input: ANY_OBJECT, implementation: component(...source) });
}

export interface Probe {
  runtime: Runtime;
  call(...steps: Step[]): Promise<CallResult>;
  /** What each step gave, from a call that must succeed. */
  steps(...steps: Step[]): Promise<StepResult[]>;
}

export async function probe(
  grants: Parameters<typeof wasmEnv>[0] = {},
  { timeoutMs = 20_000, limits = {} }: { timeoutMs?: number; limits?: RuntimeOptions["limits"] } = {},
): Promise<Probe> {
  const implementation = component(PROBE);
  const factory = tool({ name: "probe", description: "Obeys.", input: ANY_OBJECT, implementation, timeoutMs });
  const runtime = runtimeWith({ tools: [factory({ env: wasmEnv(grants) })], limits });
  await runtime.ready();
  const call = (...steps: Step[]) => runtime.call({ name: "probe", arguments: { steps } });
  const steps = async (...script: Step[]) => {
    const result = await call(...script);
    if (result.status !== "ok") throw new Error(`The probe ended as ${result.status}: ${result.error?.message}`);
    return result.value as StepResult[];
  };
  return { runtime, call, steps };
}

/** The kind and data of all that a call emitted. */
export async function emitted(runtime: Runtime, id: string): Promise<[string, unknown][]> {
  const events: [string, unknown][] = [];
  for await (const event of runtime.events(id)) if (event.type === "tool_event") events.push([event.kind, event.data]);
  return events;
}

/** A folder that is removed when the test ends. */
export function folder(): string {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "toolbay-test-")));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** Starts every program that `inProcess` runs: the API, and `open(source, grants, timeoutMs)` for a ready guest. */
export const PRELUDE = `
  const { component, createRuntime, tool, wasmEnv } = await import(${JSON.stringify(new URL("../../dist/index.js", import.meta.url))});
  const [ECHO, PROBE] = ${JSON.stringify([ECHO, PROBE])};
  async function open(source, grants, timeoutMs) {
    const implementation = component(...[source].flat());
    const guest = tool({ name: "guest", description: "A guest.", input: ${JSON.stringify(ANY_OBJECT)}, implementation, timeoutMs });
    const runtime = createRuntime({ tools: [guest({ env: wasmEnv(grants) })] });
    await runtime.ready();
    return (input) => runtime.call({ name: "guest", arguments: input });
  }
`;

/** Runs a program in a process of its own, after any shell commands in `before`, and gives the JSON that it prints. */
export async function inProcess(
  program: string,
  { env = {}, before = ":" }: { env?: Record<string, string>; before?: string } = {},
): Promise<unknown> {
  const node = [process.execPath, "--input-type=module", "-e", PRELUDE + program];
  const options = { env: { ...process.env, ...env }, timeout: 240_000 };
  const { stdout } = await promisify(execFile)("sh", ["-c", `${before}; exec "$@"`, "sh", ...node], options);
  return JSON.parse(stdout);
}

export function cli(...args: string[]): { status: number | null; stdout: string; stderr: string } {
  return spawnSync(process.execPath, [BIN, ...args], { encoding: "utf8" });
}

const TOOLCHAINS = {
  python: {
    need: "Python 3.10 or later, with venv",
    isThere: () =>
      spawnSync("python3", ["-c", "import sys, ensurepip; assert sys.version_info >= (3, 10)"]).status === 0,
  },
  rust: {
    need: "Rust's wasm32-wasip2 target (rustup target add wasm32-wasip2)",
    isThere: () => {
      const asked = spawnSync("rustc", ["--print", "target-libdir", "--target", "wasm32-wasip2"], { encoding: "utf8" });
      return asked.status === 0 && existsSync(asked.stdout.trim());
    },
  },
};

/** For `skipIf`. */
export function cannotBuild(language: keyof typeof TOOLCHAINS): boolean {
  const { need, isThere } = TOOLCHAINS[language];
  return skipsWithout(isThere, `These tests need ${need}.`);
}
