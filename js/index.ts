export { ToolbayError } from "./define/errors.js";
export * from "./define/index.js";
export { hostEnv, type WasmEnvOptions, wasmEnv } from "./environments/built-in.js";
export { createRuntime } from "./environments/create-runtime.js";
export { type LoadComponentOptions, loadComponent } from "./environments/load-component.js";
export { type LoadSandboxedOptions, loadSandboxed } from "./environments/load-sandboxed.js";
export { type HttpEnvOptions, httpEnv } from "./environments/remote/http-env.js";
export { type NodeEnvOptions, nodeEnv } from "./environments/remote/node-env.js";
export { type PythonEnvOptions, pythonEnv } from "./environments/remote/python-env.js";
export type { Notice, Notify, Remember, StandingApproval } from "./runtime/approval-types.js";
export type { CallDetails, CallPage, ListCallsOptions, ListedCall } from "./runtime/call-list.js";
export { guardUntrusted } from "./runtime/guard-untrusted.js";
export { jsonSchema } from "./runtime/json-schema.js";
export type { Provider } from "./runtime/provider.js";
export type { ProviderName, ProviderOptions, ProviderWarning } from "./runtime/provider-types.js";
export type { Quota, QuotaUsage } from "./runtime/quotas.js";
export { type RedactOptions, redact } from "./runtime/redact.js";
export type { SearchOptions, ToolSearchOptions } from "./runtime/search.js";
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
} from "./runtime/transaction-types.js";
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
  LanguageModel,
  Limits,
  ResumeOptions,
  Runtime,
  RuntimeOptions,
  ScriptOptions,
  Status,
  TelemetryOptions,
  ToolCall,
  ToolEntry,
  ToolListing,
  ValueOf,
  Verdict,
} from "./runtime/types.js";
export { type WebhookOptions, webhook } from "./runtime/webhook/index.js";
