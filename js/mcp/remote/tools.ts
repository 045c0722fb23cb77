// Another server's tools, as Toolbay's own.

import type { CallerContext, Trust } from "../../define/context.js";
import { messageOf, misuse } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import {
  BOOLEAN,
  checkOptions,
  FUNCTION,
  hasMethods,
  PASSED_ON,
  PREFIX,
  type Rules,
  SIGNAL,
} from "../../define/option-rules.js";
import type { Annotations, ResultPolicy, Tool } from "../../define/types.js";
import { createRuntime } from "../../environments/create-runtime.js";
import { importedTool, type Run } from "../../environments/imported-tools.js";
import { FOREIGN, PASS_UNDECLARED } from "../../schemas/extensions.js";
import { oneLine } from "../../shared/terminal.js";
import { warn } from "../../shared/warn.js";
import type { McpClient } from "./client.js";
import { listTools, type McpToolListing, namer } from "./listing.js";
import { Liveness } from "./liveness.js";
import { dropNullMeta } from "./null-meta.js";
import { endingOfThrown, send } from "./send.js";

export interface McpToolsOptions {
  /** Goes before each name, as in `"github_"`. */
  readonly prefix?: string | undefined;
  /** Picks the tools to take. */
  readonly filter?: ((tool: McpToolListing) => boolean) | undefined;
  /** As a tool's own, for all of them. A function finds the tool that is called in its context. */
  readonly needsApproval?:
    | boolean
    | ((
        input: unknown,
        context: CallerContext<object> & { readonly tool: McpToolListing },
      ) => boolean | PromiseLike<boolean>)
    | undefined;
  /** `"untrusted"` by default. */
  readonly resultTrust?: Trust | undefined;
  /** Believes a server that calls its tools harmless. By default, only hints that call for care are passed on. */
  readonly trustAnnotations?: boolean | undefined;
  readonly timeoutMs?: number | undefined;
  readonly results?: ResultPolicy | undefined;
  /** Cancels the listing. */
  readonly signal?: AbortSignal | undefined;
}

/** The options that say how each tool is defined. */
export const TOOL_OPTIONS: Rules = {
  needsApproval: PASSED_ON,
  resultTrust: PASSED_ON,
  trustAnnotations: BOOLEAN,
  timeoutMs: PASSED_ON,
  results: PASSED_ON,
};
const OPTIONS: Rules = {
  prefix: PREFIX,
  filter: FUNCTION,
  ...TOOL_OPTIONS,
  signal: SIGNAL,
};

const PROVIDERS = ["mcp", "gemini", "anthropic", "openai-chat"] as const;
/** How a provider's warning starts when it can't take a tool. */
const LEFT_OUT = "The tool is left out. ";

/** Lists a server's tools, for `createRuntime`. One that can't be used is left out, with a warning. The client stays yours. */
export async function mcpTools(client: McpClient, options: McpToolsOptions = {}): Promise<Tool[]> {
  checkOptions("mcpTools", options, OPTIONS);
  const { prefix = "", filter = () => true, signal } = options;
  if (!hasMethods(client, "request", "callTool", "getServerCapabilities") || !client.transport) {
    throw misuse("mcpTools takes a client of the MCP SDK, after its connect().");
  }
  const server = { client, liveness: new Liveness(client) };
  checkToolOptions("mcpTools", options);
  dropNullMeta(client.transport);

  const listed = await listTools(client, signal);
  const nameOf = namer(prefix, listed);
  const tools: Tool[] = [];
  for (const listing of listed.filter((each) => filter(each))) {
    const run: Run = (input, context) => send(server, listing, input, context).catch(endingOfThrown);
    const made = await usable(listing.name, () => define(listing, nameOf(listing.name), options, run));
    if (made) tools.push(made);
  }
  return tools;
}

/** A bad option throws here, and so isn't blamed on a tool. */
export function checkToolOptions(caller: string, options: McpToolsOptions): void {
  define({ name: "", inputSchema: { type: "object" } }, caller, options, async () => ({
    outcome: { status: "cancelled" },
  }));
}

/** The tool that `make` gives, or nothing and a warning. */
export async function usable(name: string, make: () => Tool): Promise<Tool | undefined> {
  try {
    const made = make();
    for (const problem of await checkSchema(made)) warnOfTool(name, problem);
    return made;
  } catch (error) {
    warnOfTool(name, `is left out. ${messageOf(error)}`);
    return undefined;
  }
}

export function warnOfTool(name: string, problem: string): void {
  const message = `The MCP tool ${JSON.stringify(name.slice(0, 128))} ${problem}`;
  warn("TOOLBAY_MCP_TOOL", oneLine(message.slice(0, 1000)));
}

export function define(
  listing: McpToolListing,
  name: string,
  options: McpToolsOptions & { readonly parallel?: boolean | undefined },
  run: Run,
): Tool {
  const { description, title, inputSchema } = listing;
  // A server in this process passes Zod's own JSON Schema, whose hidden `~standard` the copy below leaves behind.
  if (!isObject(inputSchema) || Object.keys(inputSchema).includes("~standard")) {
    throw new Error("Its inputSchema is not the schema of an object.");
  }
  if (listing.execution?.taskSupport === "required") throw new Error("It runs only as an MCP task.");
  const imported = {
    name,
    description: [description, title].find((text) => typeof text === "string"),
    input: { ...inputSchema, [FOREIGN]: true, [PASS_UNDECLARED]: true },
    annotations: annotationsOf(listing, options.trustAnnotations === true),
    run,
  };
  return importedTool(imported, options, { tool: listing });
}

/** Hooks may waive approval by these, so an untrusted server's hints count only if they call for more care. */
function annotationsOf({ annotations }: McpToolListing, trusted: boolean): Annotations {
  const hints = [
    ["readOnly", annotations?.readOnlyHint, false],
    ["destructive", annotations?.destructiveHint, true],
    ["idempotent", annotations?.idempotentHint, false],
    ["openWorld", annotations?.openWorldHint, true],
  ] as const;
  const believed = hints.filter(([, hint, careful]) => typeof hint === "boolean" && (trusted || hint === careful));
  return Object.fromEntries(believed.map(([key, hint]) => [key, hint]));
}

/** Throws for a schema that would spoil a whole runtime, or that no provider takes. Gives what only some refuse. */
async function checkSchema(made: Tool): Promise<string[]> {
  const runtime = createRuntime({ tools: [made] });
  try {
    const refusals = PROVIDERS.flatMap((provider) => {
      const warning = runtime.provider(provider).warnings.find(({ message }) => message.startsWith(LEFT_OUT));
      return warning ? [{ provider, reason: warning.message.slice(LEFT_OUT.length) }] : [];
    });
    if (refusals.length === PROVIDERS.length) throw new Error(refusals[0]?.reason);
    return refusals.map(({ provider, reason }) => `is left out for ${provider}. ${reason}`);
  } finally {
    await runtime.close();
  }
}
