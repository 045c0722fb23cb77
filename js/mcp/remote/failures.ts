// Tells from what an SDK throws whether the server may have acted on a request.

import { messageOf } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { wasNeverSent } from "../../shared/connect-errors.js";

/**
 * - `unsent`: it never reached the server.
 * - `unauthorized`: it got no further than the check of its credentials.
 * - `refused`: the server answered with an error.
 * - `lost`: no answer came, and the server may have acted.
 */
export type FailureKind = "unsent" | "unauthorized" | "refused" | "lost";

/** SDK 1 reports a lost connection and its own timeout as if the server had sent them, and so does a proxy built on it. */
const NO_ANSWER =
  /^(?:MCP error -3200[01]: )*(?:Connection closed$|Request timed out|Maximum total timeout|AbortError|TimeoutError)/;
/** SDK 2 marks whatever its authorization throws. */
const FROM_AUTHORIZATION = Symbol.for("mcp.authSeamEscape");

/** The words of the TypeScript, Python and Go SDKs, in a server or in a proxy's client. */
const OUTPUT_REJECTED =
  /^(?:MCP error -?\d+: )*(?:Output validation error|validating tool output|Invalid structured content|Structured content does not match|Failed to validate structured content|Tool \S+ has an output schema but)/;

/** Whether an error says that the tool ran, and an SDK then rejected its result against its `outputSchema`. */
export function isOutputRejection(message: string): boolean {
  return OUTPUT_REJECTED.test(message);
}

export function failureKindOf(thrown: unknown): FailureKind {
  if (!isObject(thrown)) return "lost";
  const status = httpStatusOf(thrown);
  if (status === 401 || status === 403 || isFromAuthorization(thrown)) return "unauthorized";
  if (status !== undefined) return status >= 400 && status < 500 && status !== 408 ? "refused" : "lost";
  const message = messageOf(thrown);
  // A JSON-RPC error has a number for a code, but so does the DOMException of a `fetch` that timed out.
  if (typeof thrown.code === "number" && !(thrown instanceof DOMException)) {
    const timedOut = thrown.code === -32001 && /timed? ?out/i.test(message);
    return timedOut || NO_ANSWER.test(message) ? "lost" : "refused";
  }
  return message === "Not connected" || wasNeverSent(thrown) ? "unsent" : "lost";
}

/** SDK 1's `UnauthorizedError` has no name of its own, and its OAuth errors share only a method. */
function isFromAuthorization(thrown: object): boolean {
  return (
    FROM_AUTHORIZATION in thrown || "toResponseObject" in thrown || thrown.constructor?.name === "UnauthorizedError"
  );
}

export function httpStatusOf(thrown: unknown): number | undefined {
  if (!isObject(thrown)) return undefined;
  const message = messageOf(thrown);
  // The older SSE transports give it only in words.
  const worded = /^Error POSTing to endpoint \(HTTP (\d+)\)/.exec(message);
  if (worded) return Number(worded[1]);
  const status = message.startsWith("Streamable HTTP error") ? thrown.code : thrown.status;
  return typeof status === "number" ? status : undefined;
}
