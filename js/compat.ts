// All of `toolbay` and `toolbay/agent`, and the other libraries' names that migrating code uses.

import { Agent, type AskOptions, type AskResult, type Prompt } from "./agent/index.js";
import type { Environment } from "./define/environment.js";
import { ToolbayError } from "./define/errors.js";
import { isObject } from "./define/fields.js";
import { tool } from "./define/tool.js";
import { type WasmEnvOptions, wasmEnv } from "./environments/built-in.js";
import { createRuntime } from "./environments/create-runtime.js";
import type { LanguageModel, Runtime } from "./runtime/types.js";

export * from "./agent/index.js";
export { Agent as Intelligence } from "./agent/index.js";
export * from "./index.js";

/** `wasmEnv`, with the model granted unless the options say otherwise, since tools built for Brain expect it. */
export function brainEnv(options: WasmEnvOptions = {}): Environment {
  return wasmEnv(isObject(options as unknown) ? { ...options, model: options.model ?? true } : options);
}

/** An ask's options, with its model and its prompt among them. */
export interface AiCallOptions extends Omit<AskOptions, "system"> {
  readonly model: LanguageModel;
  readonly message: Prompt;
  readonly systemPrompt?: string | undefined;
  /** Needed to decide a call that waits for approval. */
  readonly runtime?: Runtime<unknown> | undefined;
}

let shared: Runtime | undefined;

async function call(options: AiCallOptions): Promise<AskResult> {
  if (!isObject(options as unknown)) {
    throw new ToolbayError("invalid_argument", "B.ai.call takes an object, as in { model, message }.");
  }
  const { model, message, systemPrompt, runtime, ...others } = options;
  shared ??= createRuntime();
  return new Agent({ model, system: systemPrompt, runtime: runtime ?? shared }).ask(message, others);
}

/** `B.ai.tool` is `tool`, and `B.ai.call` is one `ask`. */
export const B: { readonly ai: { readonly tool: typeof tool; readonly call: typeof call } } = Object.freeze({
  ai: Object.freeze({ tool, call }),
});
