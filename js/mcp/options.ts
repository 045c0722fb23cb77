// What an app can say about a server, whatever its transport.

import {
  ARRAY,
  BOOLEAN,
  BOOLEAN_OR_FUNCTION,
  FUNCTION,
  OWNER,
  PASSED_ON,
  type Rules,
  STRING,
} from "../define/option-rules.js";
import type { CallOptions, ToolCall } from "../runtime/types.js";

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
  /** A line for the answer to a parked call, which says where a person can decide it. The model reads it. */
  readonly howToDecide?: ((id: string) => string) | undefined;
  /** Signs the questions of `elicit`, for processes that share clients. At least 32 bytes; random by default. */
  readonly secret?: string | undefined;
  /** Lets the client's model answer `ctx.model`, where the runtime has none. Off by default. */
  readonly sampling?: boolean | undefined;
  /** Receives the errors of messages that couldn't be read or sent, and failures that the client isn't told the cause of. */
  readonly onError?: ((error: Error) => void) | undefined;
}

export const IDENTITY_OPTIONS: Rules = { ...OWNER, sessionId: STRING, locals: PASSED_ON };
export const SERVER_OPTIONS: Rules = {
  ...IDENTITY_OPTIONS,
  name: STRING,
  version: STRING,
  instructions: STRING,
  skills: ARRAY,
  elicit: BOOLEAN_OR_FUNCTION,
  secret: [(value) => typeof value === "string" && Buffer.byteLength(value) >= 32, "a string of at least 32 bytes"],
  howToDecide: FUNCTION,
  sampling: BOOLEAN,
  onError: FUNCTION,
};

/** Leaves room for the largest arguments that a runtime takes by default, however they are escaped. */
export const MESSAGE_BYTES = 64 * 2 ** 20;
