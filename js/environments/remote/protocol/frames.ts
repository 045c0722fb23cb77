// The frames of docs/internals/protocol.md: one JSON object to a line.

import type { ModelAnswer, ModelRequest, Trust } from "../../../define/context.js";
import { ToolbayError } from "../../../define/errors.js";
import { isObject } from "../../../define/fields.js";
import type { PackagedImplementation } from "../../../define/types.js";
import { decodeUtf8 } from "../../../shared/bytes.js";
import type { Attachment, WireError, WireOutcome } from "./values.js";

export const PROTOCOL = 1;
export const MAX_FRAME_BYTES = 64 * 1024 * 1024;
/** How many `model` frames of one call may be waiting for their answers. */
export const MAX_OPEN_REQUESTS = 256;

/** Who a call says that it is for. */
export interface Identity {
  readonly tenantId: string;
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
  readonly runId?: string | undefined;
}

export interface CallFrame {
  readonly type: "call";
  readonly protocol: number;
  readonly id: string;
  readonly idempotencyKey: string;
  readonly tool: string;
  readonly implementation?: PackagedImplementation | undefined;
  readonly input: unknown;
  readonly options: object;
  readonly identity: Identity;
  readonly trust: Trust;
  readonly approved: boolean;
  /** The time that is left, which needs no agreement between two clocks. */
  readonly timeoutMs?: number | undefined;
}

export interface PrepareFrame {
  readonly type: "prepare";
  readonly protocol: number;
  readonly tool: string;
  readonly implementation?: PackagedImplementation | undefined;
  readonly options: object;
}

/** What a caller says while a call is open. */
export type ReplyFrame =
  | { readonly type: "cancel"; readonly reason: "timeout" | "cancelled" }
  | { readonly type: "answer"; readonly request: number; readonly answer?: ModelAnswer; readonly error?: WireError };

export type CallerFrame = CallFrame | PrepareFrame | ReplyFrame;

export type RunnerFrame =
  | { readonly type: "started"; readonly protocol: number }
  | { readonly type: "event"; readonly kind: string; readonly data: unknown }
  | { readonly type: "partial"; readonly outcome: WireOutcome; readonly content?: string | undefined }
  | { readonly type: "returned"; readonly outcome?: WireOutcome | undefined }
  | { readonly type: "finish"; readonly outcome?: WireOutcome | undefined; readonly content?: string | undefined }
  | { readonly type: "threw"; readonly error: WireError }
  | ({
      readonly type: "model";
      readonly request: number;
      readonly attachments?: readonly Attachment[] | undefined;
    } & ModelRequest)
  | { readonly type: "idle" };

/** The other side broke the protocol. The message never quotes what it sent. */
export class ProtocolError extends Error {}

type Check = (value: unknown) => boolean;
type Shape = Readonly<Record<string, Check>>;

const string: Check = (value) => typeof value === "string";
const name: Check = (value) => typeof value === "string" && value !== "" && value.isWellFormed();
const optional =
  (check: Check): Check =>
  (value) =>
    value === undefined || check(value);
const oneOf =
  (...choices: unknown[]): Check =>
  (value) =>
    choices.includes(value);
const object =
  (shape: Shape): Check =>
  (value) =>
    isObject(value) && invalidField(value, shape) === undefined;

export const isIdentity = object({
  tenantId: name,
  userId: optional(name),
  sessionId: optional(name),
  runId: optional(name),
}) as (value: unknown) => value is Identity & Record<string, unknown>;

const error = object({ message: string });
const outcome: Check = (value) =>
  isObject(value) &&
  (value.status === "error"
    ? error(value.error)
    : value.status === "unknown"
      ? string(value.message)
      : oneOf("ok", "timeout", "cancelled")(value.status));
const opening: Shape = {
  protocol: oneOf(PROTOCOL),
  tool: name,
  implementation: optional(object({ package: name, version: name, entry: name, export: name })),
  options: isObject,
};

const CALLER: Readonly<Record<CallerFrame["type"], Shape>> = {
  prepare: opening,
  call: {
    ...opening,
    id: name,
    idempotencyKey: name,
    input: (value) => value !== undefined,
    identity: isIdentity,
    trust: oneOf("trusted", "untrusted"),
    approved: oneOf(true, false),
    timeoutMs: optional((value) => typeof value === "number" && value >= 0 && value <= 2 ** 48),
  },
  cancel: { reason: oneOf("timeout", "cancelled") },
  answer: { request: Number.isSafeInteger, answer: optional(isObject), error: optional(error) },
};

const RUNNER: Readonly<Record<RunnerFrame["type"], Shape>> = {
  started: { protocol: oneOf(PROTOCOL) },
  event: { kind: string },
  partial: { outcome, content: optional(string) },
  returned: { outcome: optional(outcome) },
  finish: { outcome: optional(outcome), content: optional(string) },
  threw: { error },
  model: { request: Number.isSafeInteger, messages: Array.isArray, system: optional(string) },
  idle: {},
};

function invalidField(frame: Record<string, unknown>, shape: Shape): string | undefined {
  return Object.keys(shape).find((field) => !shape[field]?.(frame[field]));
}

/** A frame of a type that this version doesn't know gives `undefined`, so that types can be added. */
function parse(line: string, shapes: Readonly<Record<string, Shape>>): unknown {
  let frame: unknown;
  try {
    frame = JSON.parse(line);
  } catch {
    throw new ProtocolError("a line is not JSON");
  }
  if (!isObject(frame) || typeof frame.type !== "string") throw new ProtocolError("a line is not a frame");
  if (!Object.hasOwn(shapes, frame.type)) return undefined;
  const field = invalidField(frame, shapes[frame.type] as Shape);
  if (field === "protocol" && typeof frame.protocol === "number") {
    throw new ProtocolError(
      `version ${frame.protocol} of the protocol met version ${PROTOCOL}: upgrade the older side`,
    );
  }
  if (field !== undefined) throw new ProtocolError(`a "${frame.type}" frame has a bad ${field}`);
  return frame;
}

export const parseCallerFrame = (line: string) => parse(line, CALLER) as CallerFrame | undefined;
export const parseRunnerFrame = (line: string) => parse(line, RUNNER) as RunnerFrame | undefined;

export function tooLarge(): ToolbayError {
  return new ToolbayError(
    "limit_exceeded",
    `It is too large to cross between environments: over ${MAX_FRAME_BYTES / 2 ** 20} MiB of JSON.`,
  );
}

export function encodeFrame(frame: CallerFrame | RunnerFrame): Buffer {
  const line = Buffer.from(`${JSON.stringify(frame)}\n`);
  if (line.length > MAX_FRAME_BYTES) throw tooLarge();
  return line;
}

/** Cuts a stream of bytes into lines. It never holds more than one frame's worth. */
export class Lines {
  #parts: Buffer[] = [];
  #bytes = 0;

  /** The lines that a chunk completes. Blank ones are skipped. */
  *take(chunk: Buffer): Generator<string> {
    for (let start = 0; start < chunk.length; ) {
      const newline = chunk.indexOf("\n", start);
      const end = newline < 0 ? chunk.length : newline + 1;
      this.#bytes += end - start;
      if (this.#bytes > MAX_FRAME_BYTES) throw new ProtocolError(`a frame is over ${MAX_FRAME_BYTES / 2 ** 20} MiB`);
      this.#parts.push(chunk.subarray(start, end));
      start = end;
      if (newline < 0) return;
      const line = decodeUtf8(Buffer.concat(this.#parts));
      [this.#parts, this.#bytes] = [[], 0];
      if (line === undefined) throw new ProtocolError("a line is not UTF-8");
      if (/\S/.test(line)) yield line;
    }
  }
}
