// Reads another server's list of tools, and gives each a name that Toolbay allows.

import { ToolbayError } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { MAX_NAME_CHARS, withHash } from "../../environments/imported-tools.js";
import { BUILT_IN_NAMES } from "../../runtime/built-in-names.js";
import { type McpClient, request } from "./client.js";

const MAX_PAGES = 1000;

/** A tool as its server lists it. None of it has been verified. */
export interface McpToolListing {
  readonly name: string;
  readonly title?: string;
  readonly description?: string;
  readonly inputSchema: Readonly<Record<string, unknown>>;
  readonly annotations?: {
    readonly readOnlyHint?: boolean;
    readonly destructiveHint?: boolean;
    readonly idempotentHint?: boolean;
    readonly openWorldHint?: boolean;
  };
  readonly execution?: { readonly taskSupport?: string };
}

/** Every page. Only the names have been checked; of two tools with one name, the first counts. */
export async function listTools(client: McpClient, signal: AbortSignal | undefined): Promise<McpToolListing[]> {
  if (!client.getServerCapabilities()?.tools) return [];
  const tools = new Map<string, McpToolListing>();
  const cursors = new Set<string>();
  for (let params = {}; ; ) {
    const page = await request(client, "tools/list", params, { signal });
    if (!isObject(page) || !Array.isArray(page.tools)) {
      throw new ToolbayError(
        "environment_error",
        "mcpTools: the server's answer to tools/list holds no list of tools.",
      );
    }
    for (const tool of page.tools as (McpToolListing | null)[]) {
      if (typeof tool?.name === "string" && !tools.has(tool.name)) tools.set(tool.name, withSchema(tool));
    }
    const cursor = page.nextCursor;
    if (typeof cursor !== "string" || cursors.has(cursor)) return [...tools.values()];
    if (cursors.add(cursor).size >= MAX_PAGES) {
      throw new ToolbayError("limit_exceeded", `mcpTools: the server's list of tools has over ${MAX_PAGES} pages.`);
    }
    params = { cursor };
  }
}

/** For a tool that has no arguments, Go and Java servers may write `null`, and PHP's `[]`. */
function withSchema(tool: McpToolListing): McpToolListing {
  const schema: unknown = tool.inputSchema;
  const isEmpty = schema === null || (Array.isArray(schema) && schema.length === 0);
  return isEmpty ? { ...tool, inputSchema: { type: "object", properties: {} } } : tool;
}

/** A tool's name, unless that is too long or another tool's too. */
export function plainName(prefix: string, name: string): string {
  const plain = prefix + name.replace(/[^\w.:-]/g, "_");
  return BUILT_IN_NAMES.includes(plain) ? `remote_${plain}` : plain;
}

/**
 * Names tools so that a name which needs no change is kept, and none depends on the order of the list. `given` has the
 * names that tools have had so far, which stay theirs.
 */
export function namer(
  prefix: string,
  tools: readonly McpToolListing[],
  given: ReadonlyMap<string, string> = new Map(),
): (name: string) => string {
  const taken = new Set(given.values());
  const plainly = (name: string): string => plainName(prefix, name);
  const claims = new Map<string, number>();
  for (const { name } of tools) claims.set(plainly(name), (claims.get(plainly(name)) ?? 0) + 1);
  return (name) => {
    const [earlier, plain] = [given.get(name), plainly(name)];
    if (earlier !== undefined) return earlier;
    const isFree = !taken.has(plain) && (plain === prefix + name || claims.get(plain) === 1);
    if (isFree && plain !== "" && plain.length <= MAX_NAME_CHARS) return plain;
    return withHash(plain, name);
  };
}
