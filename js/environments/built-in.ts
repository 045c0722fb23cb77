import { branded, ENVIRONMENT, TOOL } from "../define/brand.js";
import type { Environment, PlacedTool } from "../define/environment.js";
import { ToolbayError } from "../define/errors.js";
import { isObject, isRecord } from "../define/fields.js";
import { BOOLEAN, checkOptions, passedOn, type Rules } from "../define/option-rules.js";
import { isComponent, isNpmExport } from "../define/placement.js";
import type { EnvironmentSpec } from "../define/types.js";
import { native, wire } from "../native/index.js";
import { localPath } from "../runtime/local-path.js";
import { lazyRunner } from "./remote/lazy.js";
import { noteRunnerParsesOutput } from "./remote/output.js";

/** What a sandbox grants. Whatever is left out is denied. */
export interface WasmEnvOptions {
  /** A label, for messages. */
  readonly name?: string;
  readonly filesystem?: {
    /** Shows `workspaceDir` to the guest as `/workspace`. */
    readonly workspace?: "read" | "write";
    /** Gives each call an empty `/scratch`, which is removed after it. */
    readonly scratch?: "read" | "write";
  };
  /** It must exist, and can't be granted to `"write"` if it holds the code cache, whose entries are native code. */
  readonly workspaceDir?: string | URL;
  /**
   * The HTTP origins that the guest may reach, such as `https://api.example.com` or `https://*.example.com`. The host
   * adds an origin's `headers` to each request for it, in place of the guest's own, and refuses `TRACE` there. A
   * private address (loopback, RFC 1918, link-local, carrier-grade NAT, unique local, and their IPv4-mapped, NAT64 and
   * 6to4 forms) must itself be listed. Proxy variables are ignored. HTTPS trusts the system's certificates and
   * `NODE_EXTRA_CA_CERTS`.
   */
  readonly network?: readonly (
    | string
    | { readonly origin: string; readonly headers?: Readonly<Record<string, string>> }
  )[];
  /**
   * Each is the read-only file `/secrets/NAME`. They are in `/dev/shm` on Linux, and elsewhere in the temporary folder,
   * as `/scratch` is. Both are private to this user and to one call, and are removed after it. If the process is
   * killed, a later one removes what it left, except on Windows.
   */
  readonly secrets?: Readonly<Record<string, string>>;
  /** What the guest may do in its call's transaction. `true` is all of it. */
  readonly transaction?:
    | boolean
    | {
        /** All of the tenant's `ctx.store`. `"write"` includes reading. */
        readonly state?: "read" | "write";
        /** The kinds of undo that it may register. */
        readonly undo?: readonly string[];
        /** The channels on which it may stage effects. */
        readonly effects?: readonly string[];
      };
  /** Lets the guest ask the runtime's `model`, up to `limits.modelCalls` times in a call. */
  readonly model?: boolean;
  /** In place of the runtime's `limits.memoryBytes`. */
  readonly memoryBytes?: number;
}

const GRANTS: Rules = {
  ...passedOn("filesystem", "workspaceDir", "network", "secrets", "transaction", "memoryBytes", "name"),
  model: BOOLEAN,
};
const PARTS = { filesystem: passedOn("workspace", "scratch"), transaction: passedOn("state", "undo", "effects") };

/** This process, with its rights. It is where `run` and `execute` run by default. */
export function hostEnv(): Environment;
export function hostEnv(options: unknown = {}): Environment {
  checkOptions("hostEnv", options, {}, "invalid_definition");
  return inThisProcess("hostEnv", { kind: "host" });
}

/** A fresh wasm sandbox for each call. It is where a component runs by default, with nothing granted. */
export function wasmEnv(options: WasmEnvOptions = {}): Environment {
  if (!isObject(options as unknown)) throw new ToolbayError("invalid_definition", "wasmEnv takes an object of grants.");
  const subject = typeof options.name === "string" ? `wasmEnv ${JSON.stringify(options.name)}` : "wasmEnv";
  checkOptions(subject, options, GRANTS, "invalid_definition");
  for (const [key, rules] of Object.entries(PARTS)) {
    const part: unknown = options[key as keyof typeof PARTS];
    if (isRecord(part)) checkOptions(`${subject}: ${key}`, part, rules, "invalid_definition");
  }
  const problem = shapeProblem(options);
  if (problem !== undefined) throw new ToolbayError("invalid_definition", `${subject}: ${problem}.`);
  const network = options.network?.map((entry) => (typeof entry === "string" ? { origin: entry } : entry));
  const grants = wire({ ...options, network, workspaceDir: options.workspaceDir && localPath(options.workspaceDir) });
  native().wasm.checkGrants(grants, subject);
  return inThisProcess(subject, { kind: "wasm", grants: JSON.parse(grants) as object });
}

/** A runtime reads the brand and runs the tool itself. `open` is for an environment that wraps this one. */
function inThisProcess(name: string, environment: EnvironmentSpec): Environment {
  const check = (tool: PlacedTool): void => {
    const isWasm = environment.kind === "wasm";
    const isPackagedJavaScript = tool.implementation !== undefined && isNpmExport(tool.implementation.entry);
    if (isComponent(tool[TOOL]) === isWasm || (isWasm && isPackagedJavaScript)) return;
    throw new Error(
      isWasm
        ? "wasmEnv() runs only components and packaged JavaScript. Load this tool's module with loadSandboxed, or give another env."
        : "a component runs only in wasmEnv().",
    );
  };
  const open = (tool: PlacedTool) => {
    noteRunnerParsesOutput(tool);
    return lazyRunner(
      async () => new (await import("./remote/local-runner.js")).LocalRunner({ ...tool[TOOL], environment }),
    );
  };
  return branded({ name, check, open }, ENVIRONMENT, environment);
}

/** Checks what the core can't: values that JSON would drop or change, and secrets, which the core's error would quote. */
function shapeProblem({ filesystem, network, secrets, transaction, memoryBytes }: WasmEnvOptions): string | undefined {
  const isRecordOrAbsent = (value: unknown): boolean => value === undefined || isRecord(value);
  const isWord = (value: unknown): boolean => value == null || typeof value === "string";
  if (!isRecordOrAbsent(filesystem) || !Object.values(filesystem ?? {}).every(isWord)) {
    return 'filesystem must give "read" or "write" for each folder, as in filesystem: { scratch: "write" }';
  }
  if (network !== undefined && !Array.isArray(network)) return "network must be an array of origins";
  const secretsProblem = (network ?? []).map(entryProblem).find(Boolean) ?? stringsProblem("secrets", secrets);
  if (secretsProblem) return secretsProblem;
  if (typeof transaction !== "boolean" && !isRecordOrAbsent(transaction)) {
    return 'transaction must be true, or an object, as in transaction: { state: "read", effects: ["email"] }';
  }
  if (memoryBytes !== undefined && !(typeof memoryBytes === "number" && memoryBytes >= 0)) {
    return "memoryBytes must be a number of bytes, as in memoryBytes: 64 * 1024 * 1024";
  }
  return undefined;
}

function entryProblem(entry: unknown, index: number): string | undefined {
  if (typeof entry === "string") return undefined;
  const { origin, headers, ...others } = isObject(entry) ? entry : ({} as Record<string, unknown>);
  if (typeof origin !== "string") return `network[${index}] must be an origin, or { origin, headers }`;
  const [other] = Object.keys(others);
  if (other !== undefined) return `network[${index}] has no option ${other}, only origin and headers`;
  return stringsProblem(`network[${index}].headers`, headers);
}

function stringsProblem(field: string, strings: unknown): string | undefined {
  if (strings !== undefined && !isRecord(strings))
    return `${field} must be an object of strings, as in { NAME: "..." }`;
  for (const [name, value] of Object.entries(strings ?? {})) {
    // `process.env.NAME` is easily undefined.
    if (typeof value !== "string") return `${field}.${name} ${value == null ? `is ${value}` : "must be a string"}`;
  }
  return undefined;
}
