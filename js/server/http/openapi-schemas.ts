// The JSON Schemas of what the server answers, for the OpenAPI document.

import { STATUSES } from "../../runtime/status.js";
import { SCOPES } from "../auth/keys.js";
import { RUN_STATUSES } from "../runs/run.js";
import { STATUS_OF } from "./errors.js";

type Properties = Readonly<Record<string, object>>;

export const ref = (name: string): object => ({ $ref: `#/components/schemas/${name}` });

const string = { type: "string" };
const integer = { type: "integer" };
const boolean = { type: "boolean" };
const time = { type: "integer", description: "Unix milliseconds." };
const anything = {};
const oneOf = (...values: readonly string[]): object => ({ type: "string", enum: values });
const arrayOf = (items: object): object => ({ type: "array", items });
const object = (required: Properties, optional: Properties = {}): object => ({
  type: "object",
  properties: { ...required, ...optional },
  required: Object.keys(required),
});

const trust = oneOf("trusted", "untrusted");
const status = oneOf(...STATUSES);
const repairs = arrayOf(object({ path: string, kind: string }));
const annotations = object({}, { readOnly: boolean, destructive: boolean, idempotent: boolean, openWorld: boolean });
const usage = object({}, { inputTokens: integer, outputTokens: integer, totalTokens: integer });
const parentId = { ...string, description: "The script that made the call." };
const waitingFor = { ...arrayOf(string), description: "The calls that a script waits for." };
const cursor = { ...string, description: "Leads to the next page, if more calls follow." };
const CALL_EVENTS = ["tool_call", "tool_awaiting_approval", "tool_event", "tool_result"];

export const SCHEMAS = {
  Error: object({ error: object({ code: oneOf(...Object.keys(STATUS_OF)), message: string }, { details: anything }) }),
  Health: object({ status: oneOf("ok") }),
  Key: object(
    { id: string, name: string, tenantId: string, scopes: arrayOf(oneOf(...SCOPES)), createdAt: time },
    { userId: string },
  ),
  Tool: object(
    {
      name: string,
      description: string,
      inputSchema: { type: "object" },
      annotations,
      approval: oneOf("never", "sometimes", "always"),
      resultTrust: trust,
    },
    { outputSchema: { type: "object" } },
  ),
  Tools: object({ tools: arrayOf(ref("Tool")) }),
  CallError: object({ code: string, message: string }, { retryable: boolean, details: anything }),
  Decision: object(
    { approved: boolean, at: time, edited: boolean },
    { by: string, reason: string, standingId: string },
  ),
  CallResult: object(
    {
      id: string,
      name: string,
      status,
      content: { ...string, description: "The text for the model." },
      media: arrayOf(object({ type: string, base64: string })),
      trust,
      repairs,
    },
    {
      callId: string,
      parentId,
      waitingFor,
      value: anything,
      error: ref("CallError"),
      artifact: object({ url: string, bytes: integer }),
      decision: ref("Decision"),
      usage,
    },
  ),
  Call: object(
    {
      id: string,
      name: string,
      annotations,
      trust: { ...trust, description: "Whether the session had read untrusted content before the call." },
      tenantId: string,
      status,
      content: string,
      repairs,
      createdAt: time,
      updatedAt: time,
    },
    {
      input: { description: "The repaired arguments, or null if they were refused." },
      editedInput: anything,
      editRefusal: {
        ...string,
        description: "Why an edit was refused after it was approved, so that the call waited again.",
      },
      heldFor: {
        ...arrayOf(object({ gate: oneOf("tool", "hook", "quota") }, { reason: string, name: string })),
        description: "Why it needs a yes.",
      },
      userId: string,
      sessionId: string,
      runId: string,
      parentId,
      isScript: boolean,
      callId: string,
      error: ref("CallError"),
      decision: ref("Decision"),
      waitingFor,
      expiresAt: time,
      durationMs: integer,
    },
  ),
  Calls: object({ calls: arrayOf(ref("Call")) }, { cursor }),
  Approvals: object({ approvals: arrayOf(ref("Call")), total: integer }, { cursor }),
  Review: object(
    {
      call: ref("Call"),
      inputJson: { ...string, description: "The call's input as JSON text, with every digit." },
      quotas: { ...arrayOf(ref("Quota")), description: "Those that hold it, each with its cost: a path, or 1." },
    },
    {
      editedInputJson: string,
      description: { ...string, description: "The tool's, if the call is stored and this server has the tool." },
      prompt: { ...string, description: "That of its queued run, until the run ends." },
      result: {
        ...object({ bytes: integer }, { url: string }),
        description: "Present if content has only part of it.",
      },
    },
  ),
  EditPreview: object({
    inputJson: { ...string, description: "The edit with its defaults. Approve with this to run what it shows." },
    changed: boolean,
    complete: { ...boolean, description: "False if this server lacks the tool, and so could not check the edit." },
  }),
  StandingApproval: object(
    {
      id: string,
      name: string,
      tenantId: string,
      per: oneOf("session", "user"),
      input: { description: "What must be the same." },
      heldFor: arrayOf(object({ gate: oneOf("tool", "hook") }, { reason: string })),
      trust,
      approvedCall: string,
      createdAt: time,
    },
    { userId: string, sessionId: string, same: arrayOf(string), by: string, expiresAt: time },
  ),
  StandingApprovals: object({ standingApprovals: arrayOf(ref("StandingApproval")), total: integer }),
  Quota: object(
    {
      name: string,
      per: oneOf("all", "tenant", "user", "session", "run"),
      max: { type: "number" },
      sameInput: boolean,
      over: oneOf("deny", "defer"),
    },
    {
      used: { type: "number", description: "Absent where per is all, and under sameInput." },
      tools: arrayOf(string),
      amount: string,
      windowMs: integer,
    },
  ),
  Quotas: object({ quotas: arrayOf(ref("Quota")) }),
  Artifact: { description: "The tool's whole value." },
  CallEvent: object({ type: oneOf(...CALL_EVENTS), seq: integer, id: string }),
  LiveEvent: object({ type: oneOf(...CALL_EVENTS, "tool_decided", "tool_joined"), id: string }),
  Run: object(
    {
      id: string,
      status: oneOf(...RUN_STATUSES),
      tenantId: string,
      calls: arrayOf(object({ id: string, name: string, status }, { callId: string, parentId, waitingFor })),
      waiting: arrayOf(ref("Call")),
      createdAt: time,
      updatedAt: time,
    },
    {
      userId: string,
      sessionId: string,
      text: { ...string, description: "What the model said last." },
      stopReason: oneOf("done", "max_steps", "cancelled", "length", "content_filter", "error"),
      usage,
      error: object({ code: string, message: string }),
    },
  ),
  RunEvent: object({ type: oneOf(...CALL_EVENTS, "status", "text", "done"), seq: integer }),
} as const;

export type SchemaName = keyof typeof SCHEMAS;
