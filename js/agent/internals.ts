// What Toolbay's own entry points ask of an agent beyond its public methods.
// The agent may have been made by another copy of Toolbay, so members may be added here, and never changed.

import { held } from "../define/brand.js";
import type { Trust } from "../define/context.js";
import type { Generate } from "../runtime/internals.js";
import type { AgentEvent, AgentState, AskOptions, AskResult, ContinueOptions, Prompt } from "./types.js";

export const AGENT: unique symbol = Symbol.for("toolbay.agent");

/** The key of the option by which a running program passes its `Nesting` to an ask. */
export const NESTING: unique symbol = Symbol.for("toolbay.nesting");

export interface Nesting {
  /** The names of the tools that are running, which the model isn't offered. */
  readonly running: readonly string[];
  /** The trust of the call that makes the ask. */
  readonly trust: Trust;
  /** Is awaited if the ask has read outside data, before it settles. */
  onUntrusted(): Promise<void>;
}

export interface WorkerOptions extends ContinueOptions {
  /**
   * Is awaited once a turn of the model is in the state, before its calls start, and again once their results are.
   * A throw ends the run. From the first of the two, `run` makes the same calls under the same ids: a gated one is
   * recognised, and any other runs again.
   */
  readonly checkpoint?: ((state: AgentState) => Promise<void>) | undefined;
  /** With this, the model streams. */
  readonly onEvent?: ((event: AgentEvent) => void) | undefined;
}

/** An ask as serialisable states, for a worker that may be killed at any moment. */
export interface AgentInternals {
  /** Checks an ask, and gives its first state. It does no I/O. */
  begin(prompt: Prompt, options?: AskOptions): AgentState;
  /** Continues an ask from any of its states. */
  run(state: AgentState, options?: WorkerOptions): Promise<AskResult>;
  /** Answers `ctx.model` with the agent's model. */
  readonly generate: Generate;
}

export function agentInternalsOf(agent: unknown): AgentInternals | undefined {
  return held(agent, AGENT);
}
