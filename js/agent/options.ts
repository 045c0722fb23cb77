// Checks the shape of what an app gives an agent.

import { ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { internalsOf } from "../internals.js";
import type { LanguageModel } from "../model-types.js";
import { createRuntime } from "../runtime.js";
import type { Runtime } from "../runtime-types.js";
import { misuse } from "./errors.js";
import type { AgentOptions, LoopOptions } from "./types.js";

/** An agent's checked options. */
export interface Setup {
  readonly runtime: Runtime;
  readonly ownsRuntime: boolean;
  readonly model: LanguageModel;
  readonly tiers: ReadonlyMap<string, LanguageModel | undefined>;
  readonly system: string | undefined;
  readonly loop: LoopOptions;
  /** How long a session stays taken by a process that has died. */
  readonly leaseMs: number;
}

export const CONTINUE_OPTIONS = "tools signal locals onToolCall maxSteps maxContextBytes approval settings".split(" ");
export const SEND_OPTIONS = [...CONTINUE_OPTIONS, "skills", "system"];
export const ASK_OPTIONS = [...SEND_OPTIONS, "tenantId", "userId", "sessionId", "runId"];

const SETTINGS = [
  ..."maxOutputTokens temperature topP topK presencePenalty frequencyPenalty stopSequences seed".split(" "),
  ..."maxRetries headers providerOptions".split(" "),
];
const LEASE_MS = 30_000;

const isModel = (value: unknown): boolean =>
  typeof value === "string" ? value !== "" : isObject(value) && typeof value.specificationVersion === "string";

const RULES: Readonly<Record<string, readonly [fits: (value: unknown) => boolean, expected: string]>> = {
  system: [(value) => typeof value === "string", "a string"],
  maxSteps: [(value) => value === Infinity || (Number.isInteger(value) && Number(value) > 0), "a whole number above 0"],
  maxContextBytes: [(value) => typeof value === "number" && value > 0, "a number above 0"],
  approval: [(value) => value === "continue" || value === "pause", '"continue" or "pause"'],
  settings: [
    (value) => isObject(value) && Object.keys(value).every((key) => SETTINGS.includes(key)),
    `an object of ${SETTINGS.join(", ")}`,
  ],
  tools: [Array.isArray, "an array"],
  skills: [Array.isArray, "an array"],
  tiers: [
    (value) => isObject(value) && Object.values(value).every((model) => model === undefined || isModel(model)),
    "an object of AI SDK language models",
  ],
  runtime: [(value) => internalsOf(value) !== undefined, "the result of createRuntime"],
};

function misfit(options: object): string | undefined {
  for (const [key, value] of Object.entries(options)) {
    const rule = Object.hasOwn(RULES, key) ? RULES[key] : undefined;
    if (rule && value !== undefined && !rule[0](value)) return `${key} must be ${rule[1]}.`;
  }
  return undefined;
}

/** A misspelt `onToolCall` or `tenantId` must not go unnoticed. */
export function checkOptions(method: string, options: object, known: readonly string[]): void {
  if (!isObject(options as unknown)) throw misuse(`${method}: the options must be an object.`);
  const unknown = Object.entries(options).find(([key, value]) => value !== undefined && !known.includes(key));
  if (unknown) throw misuse(`${method} has no option ${unknown[0]}. It takes ${known.join(", ")}.`);
  const problem = misfit(options);
  if (problem) throw misuse(`${method}: ${problem}`);
}

export function readAgentOptions(options: AgentOptions): Setup {
  const refuse = (problem: string): ToolbayError => new ToolbayError("invalid_definition", `Agent: ${problem}`);
  if (!isObject(options as unknown)) throw refuse("pass an object, as in { model, tools }.");
  const { model, runtime, tiers = {}, system, maxSteps, maxContextBytes, approval, settings, ...others } = options;
  if (!isModel(model)) throw refuse('model must be an AI SDK language model, such as openai("gpt-5").');
  const problem = misfit(options);
  if (problem) throw refuse(problem);
  const extra = Object.entries(others).find(([, value]) => value !== undefined);
  if (runtime && extra) throw refuse(`${extra[0]} can't go with runtime. Give a runtime's options to createRuntime.`);
  const used = (runtime as Runtime | undefined) ?? createRuntime({ ...others, model });
  return {
    runtime: used,
    ownsRuntime: !runtime,
    model,
    tiers: new Map(Object.entries(tiers)),
    system,
    loop: { maxSteps, maxContextBytes, approval, settings },
    leaseMs: Math.min(internalsOf(used)?.settings.limits?.leaseMs ?? LEASE_MS, LEASE_MS),
  };
}
