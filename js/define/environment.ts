import type { Context } from "./context.js";
import { ToolbayError } from "./errors.js";
import type { PackagedImplementation, Tool } from "./types.js";

/** Where a tool runs. Any object of this shape will do. */
export interface Environment {
  /** What messages call it. */
  readonly name: string;
  /** Throws to say why a tool can't run here. The tool's factory calls it. */
  check?(tool: PlacedTool): void;
  /** Makes a tool's runner for one runtime. It should do no I/O. */
  open(tool: PlacedTool): Runner;
}

/** A tool, as its environment sees it. */
export interface PlacedTool extends Tool {
  /** Where its code is, for a packaged tool. */
  readonly implementation: PackagedImplementation | undefined;
}

/** Runs one tool's calls for one runtime. */
export interface Runner {
  /** Like a tool's own `run`: it finishes through `context.finish`, or by throwing. */
  run(call: RunnerCall, context: Context<unknown, Readonly<Record<string, unknown>>>): unknown;
  /** Does ahead of time what the first call would. `runtime.ready()` calls it. */
  ready?(): Promise<void>;
  /** Is called once: by `runtime.close()` when the calls have ended, or sooner for an ask's tool that is out of reach. */
  close?(): Promise<void>;
}

/** A call that has passed validation, hooks and approval. */
export interface RunnerCall {
  /** The repaired JSON, before a library's transforms. */
  readonly input: unknown;
  /** Whether the tool's own rule asked for a yes to this call, which it then got. */
  readonly approved: boolean;
}

/** The `details.reason` of an `environment_error`. */
export type EnvironmentFault =
  | "placement"
  | "package_unavailable"
  | "version_mismatch"
  | "start_failed"
  | "unreachable"
  | "unauthorized"
  | "approval_required"
  | "protocol";

export function environmentError(reason: EnvironmentFault, message: string, cause?: unknown): ToolbayError {
  return new ToolbayError("environment_error", message, { details: { reason }, ...(cause ? { cause } : {}) });
}

/** By its code, as it may come from another copy of Toolbay, or from a user's own environment. */
export function isEnvironmentError(error: unknown): boolean {
  try {
    return (error as { code?: unknown }).code === "environment_error";
  } catch {
    // Anything can be thrown: null, or an object whose getters throw.
    return false;
  }
}
