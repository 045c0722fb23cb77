export { ToolbayError } from "./define/errors.js";
export * from "./define/index.js";
export { hostEnv, type WasmEnvOptions, wasmEnv } from "./environments.js";
export { jsonSchema } from "./json-schema.js";
export { type LoadComponentOptions, loadComponent } from "./load-component.js";
export type { LanguageModel } from "./model-types.js";
export type { Provider } from "./provider.js";
export type { ProviderName, ProviderOptions, ProviderWarning } from "./provider-types.js";
export { type HttpEnvOptions, httpEnv } from "./remote/http-env.js";
export { type NodeEnvOptions, nodeEnv } from "./remote/node-env.js";
export { type PythonEnvOptions, pythonEnv } from "./remote/python-env.js";
export { createRuntime } from "./runtime.js";
export type {
  Access,
  ApprovalAnswer,
  CallError,
  CallEvent,
  CallOptions,
  CallRequest,
  CallResult,
  Decision,
  EventFields,
  EventType,
  HeldFor,
  HintRule,
  Limits,
  ResumeOptions,
  Runtime,
  RuntimeOptions,
  Status,
  TelemetryOptions,
  ToolCall,
  ToolEntry,
  ToolListing,
  ValueOf,
  Verdict,
} from "./runtime-types.js";
export type {
  BeginOptions,
  DeliveryReport,
  EffectHandler,
  RecoveryReport,
  RewindReport,
  StepOptions,
  StepResult,
  Transaction,
  TransactionStatus,
  UndeliveredEffect,
  UndoError,
  UndoHandler,
} from "./transaction-types.js";
