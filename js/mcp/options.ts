// What an app can say about a server, whatever its transport.

import { ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import type { CallOptions, ToolCall } from "../runtime-types.js";

/** Who a client's calls are made as. Without `sessionId`, each client gets a session of its own where MCP allows. */
export type McpIdentity = Pick<CallOptions, "tenantId" | "userId" | "sessionId" | "locals">;

export interface McpServerOptions extends McpIdentity {
  /** What the server calls itself. `"toolbay"` by default. */
  readonly name?: string | undefined;
  readonly version?: string | undefined;
  /** What the client's model is told of the server. By default, the active skills' prompts. */
  readonly instructions?: string | undefined;
  /** The active skills. With any, only their tools are served. */
  readonly skills?: readonly string[] | undefined;
  /** Lets the client's own user approve parked calls: all of them, or those that a function picks. Off by default. */
  readonly elicit?: boolean | ((call: ToolCall) => boolean | PromiseLike<boolean>) | undefined;
  /** Signs the questions of `elicit`, for processes that share clients. At least 32 bytes; random by default. */
  readonly secret?: string | undefined;
  /** Lets the client's model answer `ctx.model`, where the runtime has none. Off by default. */
  readonly sampling?: boolean | undefined;
  /** Hears of messages that couldn't be read or sent, and of failures that the client isn't told the cause of. */
  readonly onError?: ((error: Error) => void) | undefined;
}

export const IDENTITY_OPTIONS: readonly string[] = ["tenantId", "userId", "sessionId", "locals"];
export const SERVER_OPTIONS: readonly string[] = [
  ...IDENTITY_OPTIONS,
  ...["name", "version", "instructions", "skills", "elicit", "secret", "sampling", "onError"],
];

/** Leaves room for the largest arguments that a runtime takes by default, however they are escaped. */
export const MESSAGE_BYTES = 64 * 2 ** 20;

/** A misspelt `tenantId` or `needsApproval` must not go unnoticed. */
export function checkOptions(user: string, options: unknown, known: readonly string[]): void {
  if (!isObject(options)) throw new ToolbayError("invalid_argument", `${user}: the options must be an object.`);
  const unknown = Object.keys(options).find((key) => options[key] !== undefined && !known.includes(key));
  if (unknown !== undefined) {
    throw new ToolbayError("invalid_argument", `${user}: there is no option ${unknown}. It takes ${known.join(", ")}.`);
  }
}
