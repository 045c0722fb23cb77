// Every failure of a request is `{ error: { code, message } }`.

import { messageOf, type ToolbayError } from "../../define/errors.js";
import { maskText } from "../../native/index.js";
import { codeOf, type Report } from "../../shared/errors.js";
import { masked } from "../calls/records.js";

export const STATUS_OF = {
  invalid_argument: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  method_not_allowed: 405,
  already_decided: 409,
  conflict: 409,
  in_progress: 409,
  limit_exceeded: 413,
  unsupported_media_type: 415,
  invalid_input: 422,
  denied: 422,
  idempotency_mismatch: 422,
  rate_limited: 429,
  internal: 500,
  no_model: 501,
  closed: 503,
  store_unavailable: 503,
} as const;

type Code = keyof typeof STATUS_OF;

/** In place of the error's own message, which may name the server's paths and hosts. */
const PUBLIC_MESSAGES: Partial<Record<Code, string>> = {
  internal: "The server failed. Its log has the cause.",
  closed: "The server is shutting down. Try again.",
  store_unavailable: "The server can't use its store. Try again.",
};

export class Refusal extends Error {
  readonly code: Code;
  readonly headers: Readonly<Record<string, string>>;

  constructor(code: Code, message = PUBLIC_MESSAGES[code], headers: Readonly<Record<string, string>> = {}) {
    super(message);
    this.code = code;
    this.headers = headers;
  }
}

/** The same for what doesn't exist, and for what is another tenant's or another user's. */
export function notFound(what: "call" | "run" | "artifact"): Refusal {
  return new Refusal("not_found", `There is no such ${what}. Check the id; it may have been forgotten.`);
}

export function json(body: string | Uint8Array, status = 200, headers?: Readonly<Record<string, string>>): Response {
  return new Response(body as string | Uint8Array<ArrayBuffer>, {
    status,
    headers: { "content-type": "application/json", "cache-control": "no-store", ...headers },
  });
}

export function describeFailure(error: unknown): { code: Code; message: string } {
  const given = codeOf(error);
  const isOurs = error instanceof Refusal || (error as Error | null)?.name === "ToolbayError";
  const code = isOurs && typeof given === "string" && Object.hasOwn(STATUS_OF, given) ? (given as Code) : "internal";
  const message = PUBLIC_MESSAGES[code] ?? messageOf(error);
  // These are our own words, in which "password: expected a string" would read as a secret.
  return { code, message: error instanceof Refusal || code === "invalid_input" ? message : maskText(message) };
}

export function failure(error: unknown, report: Report): Response {
  const { code, message } = describeFailure(error);
  const status = STATUS_OF[code];
  if (status >= 500 && !(error instanceof Refusal)) report(error);
  const headers = { ...(status === 503 && { "retry-after": "1" }), ...(error instanceof Refusal && error.headers) };
  const details = code === "invalid_input" ? masked((error as ToolbayError).details) : undefined;
  return json(JSON.stringify({ error: { code, message, details } }), status, headers);
}
