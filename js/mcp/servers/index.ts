// The tools of every server in an MCP client's config file. MCP's client is loaded only when this is called.

import type { CallerContext } from "../../define/context.js";
import { misuse } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { checkOptions, FUNCTION, isLocation, type Rules, ZERO_OR_MORE } from "../../define/option-rules.js";
import type { Tool } from "../../define/types.js";
import { isFileText } from "../../runtime/local-path.js";
import type { Runtime, RuntimeOptions } from "../../runtime/types.js";
import { checkToolOptions, type McpToolsOptions, TOOL_OPTIONS } from "../remote/tools.js";
import type { McpToolChange } from "./definition.js";

/** Who a call is for. Every field is absent when the tools are listed. */
export type McpCaller = Partial<Pick<CallerContext<object>, "tenantId" | "userId" | "sessionId" | "runId" | "locals">>;
export type McpHeaders = Readonly<Record<string, string>> | undefined;

export interface McpServersOptions extends Omit<McpToolsOptions, "prefix" | "filter" | "signal"> {
  /** Adds to an HTTP server's headers, for one caller. Each user that it gives headers for has a connection of their own. */
  readonly headers?: ((server: string, identity: McpCaller) => McpHeaders | PromiseLike<McpHeaders>) | undefined;
  /** The file that keeps the pinned definitions. If it is missing, it is made from the first listing. */
  readonly lock?: string | URL | undefined;
  /** Hears of a tool that is new or has changed. It is withheld unless this gives `true`. */
  readonly onChange?: ((change: McpToolChange) => unknown) | undefined;
  /** How long to wait for the servers. The tools of a slower one come through `follow`. 10 s. */
  readonly startupMs?: number | undefined;
}

export interface McpServers {
  /** The tools as they are now, named `SERVER_TOOL`, under the file's `needsApproval`, `deny` and `overrides`. */
  readonly tools: Tool[];
  /** The file's `quotas`, `notify`, `scripts` and `search`, for `createRuntime`. */
  readonly runtimeOptions: Omit<RuntimeOptions, "tools">;
  /** Keeps a runtime's tools current, until `close` or the function that it gives is called. */
  follow(runtime: Runtime<unknown>): () => void;
  /** Ends every connection and child process. */
  close(): Promise<void>;
}

const OPTIONS: Rules = {
  headers: FUNCTION,
  lock: [isLocation, "a path"],
  onChange: FUNCTION,
  startupMs: ZERO_OR_MORE,
  ...TOOL_OPTIONS,
};

/** Starts or connects to each server of a config file, or of such an object. One that is down costs only its own tools. */
export async function mcpServers(config: string | URL | object, options: McpServersOptions = {}): Promise<McpServers> {
  if (!isLocation(config) && !isObject(config))
    throw misuse('mcpServers takes a path, as in "mcp.json", or an object.');
  if (isFileText(config)) throw misuse("mcpServers takes a file's path, and not its text. Or parse it first.");
  checkOptions("mcpServers", options, OPTIONS);
  checkToolOptions("mcpServers", options);
  const [{ pathOf, readConfig }, { ServerSet }] = await Promise.all([
    import("./config/index.js"),
    import("./server-set.js"),
  ]);
  const lock = options.lock === undefined ? undefined : { path: pathOf(options.lock), create: true };
  return ServerSet.open(readConfig(config), { ...options, lock });
}
