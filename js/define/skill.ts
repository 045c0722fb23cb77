import { ToolbayError } from "./errors.js";
import { isObject } from "./fields.js";
import { checkOptions, passedOn } from "./option-rules.js";

/** A named set of tools, with the prompt and the model tier that go with them. */
export interface Skill {
  readonly name: string;
  readonly description?: string | undefined;
  /** Added to the system prompt while the skill is active. */
  readonly systemPrompt?: string | undefined;
  /** The tools that it offers. A tool can be in many skills. */
  readonly toolNames?: readonly string[] | undefined;
  /** The key of an agent's `tiers` to use. The agent's `model` stands in for a tier that it doesn't have. */
  readonly preferredTier?: string | undefined;
}

const FIELDS = passedOn("name", "description", "systemPrompt", "toolNames", "preferredTier");

/** Defines a skill. The runtime that is given it checks its fields' values and its tools' names. */
export function defineSkill<const Definition extends Skill>(skill: Definition): Definition {
  if (!isObject(skill as unknown)) {
    throw new ToolbayError("invalid_definition", "defineSkill: pass an object, as in { name, toolNames }.");
  }
  checkOptions("defineSkill", skill, FIELDS, "invalid_definition");
  return Object.freeze({ ...skill });
}

/** Wherever skills are chosen, each may be given by its name or as itself. */
export function skillNames(skills: readonly (string | Skill)[] | undefined): string[] | undefined {
  const names: unknown[] | undefined = Array.isArray(skills) ? skills.map((skill) => skill?.name ?? skill) : undefined;
  if (skills === undefined || names?.every((name) => typeof name === "string")) return names as string[] | undefined;
  throw new ToolbayError("invalid_argument", "skills must be an array of skills, or of their names.");
}
