import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt, wire } from "./bridge/native.js";
import { branded, ENVIRONMENT } from "./define/brand.js";
import { ToolbayError } from "./define/errors.js";
import { isObject } from "./define/fields.js";
import type { Environment } from "./define/types.js";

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
  readonly workspaceDir?: string | URL;
  /** The HTTP origins that the guest may reach, such as `https://api.example.com` or `https://*.example.com`. */
  readonly network?: readonly string[];
  /** Each is the read-only file `/secrets/NAME`. */
  readonly secrets?: Readonly<Record<string, string>>;
  /** In place of the runtime's `limits.memoryBytes`. */
  readonly memoryBytes?: number;
}

/** This process, with its rights. It is where `run` and `execute` run by default. */
export function hostEnv(): Environment {
  return branded({}, ENVIRONMENT, { kind: "host" } as const);
}

/** A fresh wasm sandbox for each call. It is where a component runs by default, with nothing granted. */
export function wasmEnv(options: WasmEnvOptions = {}): Environment {
  if (!isObject(options as unknown)) throw new ToolbayError("invalid_definition", "wasmEnv takes an object of grants.");
  // JSON would drop it, and `process.env.NAME` is easily undefined.
  const [unset] = Object.entries(options.secrets ?? {}).find(([, secret]) => secret === undefined) ?? [];
  if (unset !== undefined) throw new ToolbayError("invalid_definition", `wasmEnv: secrets.${unset} is undefined.`);
  const grants = wire({ ...options, workspaceDir: options.workspaceDir && localPath(options.workspaceDir) });
  attempt((addon) => addon.checkGrants(grants), "wasmEnv");
  return branded({}, ENVIRONMENT, { kind: "wasm", grants: JSON.parse(grants) as object } as const);
}

/** An absolute path, so that a later change of directory doesn't move it. */
export function localPath(location: string | URL): string {
  return typeof location !== "string" || /^file:/i.test(location) ? fileURLToPath(location) : resolve(location);
}
