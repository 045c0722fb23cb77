// `toolbay/agent`: a loop that runs a model with tools, and programs that need no model.

export { Agent } from "./agent.js";
export { Brick, type BrickOptions, Structure } from "./brick.js";
export { AgentError } from "./errors.js";
export type { Action, Program, Step } from "./program.js";
export type { Session, SessionOptions, SessionSendOptions, Sessions } from "./sessions.js";
export type {
  AgentEvent,
  AgentOptions,
  AgentState,
  AskOptions,
  AskResult,
  AskStream,
  ContinueOptions,
  ModelSettings,
  Prompt,
  SendOptions,
  StopReason,
} from "./types.js";
