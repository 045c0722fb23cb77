// Defining tools. Nothing here loads native code or a Node module, so it is safe in a browser.

export { type BindOptions, bindTool, type ToolMetadata } from "./bind.js";
export type { ToolBuilder } from "./builder.js";
export type { ResultAnswer, ResultHook, ToolOutcome } from "./call.js";
export { type ComponentImplementation, type ComponentSource, component } from "./component.js";
export type {
  CallerContext,
  Context,
  Locals,
  ModelAnswer,
  ModelRequest,
  Outcome,
  State,
  Trust,
  UndoHandle,
  Usage,
  Wording,
} from "./context.js";
export type { Environment, PlacedTool, Runner, RunnerCall } from "./environment.js";
export { ToolError, type ToolErrorOptions } from "./errors.js";
export type { JsonSchema, Schema } from "./infer.js";
export { type Media, media } from "./media.js";
export { type Overrides, override } from "./override.js";
export { defineSkill, type Skill } from "./skill.js";
export { defineTool, tool } from "./tool.js";
export type { Annotations, PackagedImplementation, ResultPolicy, Retry, Tool, ToolFactory } from "./types.js";
