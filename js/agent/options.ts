// Checks the shape of what an app gives an agent.

import { ToolbayError } from "../define/errors.js";
import { isObject, type Rule } from "../define/fields.js";
import {
  ABOVE_ZERO,
  ARRAY,
  BOOLEAN,
  CALLER,
  COUNT,
  checkOptions,
  FUNCTION,
  OWNER,
  PASSED_ON,
  passedOn,
  type Rules,
  SIGNAL,
  STRING,
} from "../define/option-rules.js";
import { createRuntime } from "../environments/create-runtime.js";
import { internalsOf } from "../runtime/internals.js";
import { RUNTIME_OPTIONS } from "../runtime/options.js";
import type { LanguageModel, Runtime } from "../runtime/types.js";
import type { AgentOptions, LoopOptions } from "./types.js";

/** An agent's checked options. */
export interface Setup {
  readonly runtime: Runtime;
  readonly ownsRuntime: boolean;
  readonly model: LanguageModel;
  readonly tiers: ReadonlyMap<string, LanguageModel | undefined>;
  readonly system: string | undefined;
  readonly loop: LoopOptions;
}

const SETTINGS = [
  ..."maxOutputTokens temperature topP topK presencePenalty frequencyPenalty stopSequences seed".split(" "),
  ..."maxRetries headers providerOptions".split(" "),
];

const isModel = (value: unknown): boolean =>
  typeof value === "string" ? value !== "" : isObject(value) && typeof value.specificationVersion === "string";

/** Throws for an unknown setting, so that the error can suggest the nearest name. */
function hasKnownSettings(settings: object): true {
  checkOptions("settings", settings, passedOn(...SETTINGS));
  return true;
}

const LOOP_OPTIONS: Rules = {
  maxSteps: COUNT,
  maxContextBytes: ABOVE_ZERO,
  approval: [(value) => value === "continue" || value === "pause", '"continue" or "pause"'],
  settings: [(value) => isObject(value) && hasKnownSettings(value), `an object of ${SETTINGS.join(", ")}`],
};
const TIERS: Rule = [
  (value) => isObject(value) && Object.values(value).every((model) => model === undefined || isModel(model)),
  "an object of AI SDK language models",
];
const RUNTIME: Rule = [(value) => internalsOf(value) !== undefined, "the result of createRuntime"];
const CONTINUE_OPTIONS: Rules = {
  tools: ARRAY,
  signal: SIGNAL,
  locals: PASSED_ON,
  onToolCall: FUNCTION,
  ...LOOP_OPTIONS,
};

export const RUN_OPTIONS: Rules = { ...CALLER, signal: SIGNAL };
export const RESUME_OPTIONS: Rules = { ...CONTINUE_OPTIONS, ...RUN_OPTIONS, allTenants: BOOLEAN };
export const SESSION_OPTIONS: Rules = { tools: ARRAY, skills: ARRAY, system: STRING, ...OWNER };
export const SEND_OPTIONS: Rules = { ...CONTINUE_OPTIONS, ...SESSION_OPTIONS };
export const ASK_OPTIONS: Rules = { ...SEND_OPTIONS, ...RUN_OPTIONS };

export function readAgentOptions(options: AgentOptions): Setup {
  const refuse = (problem: string): ToolbayError => new ToolbayError("invalid_definition", `Agent: ${problem}`);
  if (!isObject(options as unknown)) throw refuse("pass an object, as in { model, tools }.");
  const { model, runtime, tiers = {}, system, maxSteps, maxContextBytes, approval, settings, ...others } = options;
  if (!isModel(model)) throw refuse('model must be an AI SDK language model, such as openai("gpt-5").');
  const loop = { maxSteps, maxContextBytes, approval, settings };
  if (isObject(settings)) checkOptions("Agent: settings", settings, passedOn(...SETTINGS), "invalid_definition");
  const rules = { ...LOOP_OPTIONS, runtime: RUNTIME, tiers: TIERS, system: STRING };
  checkOptions("Agent", options, { ...passedOn(...Object.keys(RUNTIME_OPTIONS)), ...rules }, "invalid_definition");
  const extra = Object.entries(others).find(([, value]) => value !== undefined);
  if (runtime && extra) throw refuse(`${extra[0]} can't go with runtime. Give a runtime's options to createRuntime.`);
  const used = (runtime as Runtime | undefined) ?? createRuntime({ ...others, model });
  return { runtime: used, ownsRuntime: !runtime, model, tiers: new Map(Object.entries(tiers)), system, loop };
}
