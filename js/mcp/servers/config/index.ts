// Reads the config file of an MCP client: its servers, and the `toolbay` key.

import { basename, dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../../../define/errors.js";
import { isObject } from "../../../define/fields.js";
import { isDisabled } from "./entry.js";
import { badConfig, isComment, readJsonFile } from "./json-file.js";
import { POLICY_RULES, Policy } from "./policy.js";
import { withVariables } from "./variables.js";

const PREFIX_CHARS = 63;
/** Other clients have a `deny`, a `search` or `scripts` of their own, but none has these. */
const OWN_KEYS = /^(toolbay|(needs?|requires?)[_-]?approvals?|overrides|quotas)$/i;

export interface ListedServer {
  readonly name: string;
  /** Goes before the names of its tools. */
  readonly prefix: string;
  /** As it is written. A mistake in it costs only this server. */
  readonly entry: unknown;
  readonly isDisabled: boolean;
}

export interface Config {
  /** What messages call it. */
  readonly source: string;
  /** Where relative paths start. */
  readonly workspace: string;
  readonly servers: readonly ListedServer[];
  readonly policy: Policy;
  /** Variables for every stdio server, beside its own. */
  readonly env?: Readonly<Record<string, string>>;
}

export const pathOf = (file: string | URL): string => (file instanceof URL ? fileURLToPath(file) : resolve(file));

export function readConfig(given: string | URL | object): Config {
  const path = typeof given === "string" || given instanceof URL ? pathOf(given) : undefined;
  const [source, workspace] = path ? [path, workspaceOf(path)] : ["mcpServers", process.cwd()];
  const root = path ? readJsonFile(path) : given;
  try {
    if (!isObject(root)) throw new Error('it must be an object, as in { "mcpServers": { … } }.');
    const servers = serversOf(root);
    refuseMisplacedPolicy(root, servers);
    return { source, workspace, servers, policy: new Policy(withVariables(root.toolbay, workspace)) };
  } catch (error) {
    throw badConfig(source, messageOf(error));
  }
}

function workspaceOf(path: string): string {
  const folder = dirname(path);
  return [".vscode", ".cursor"].includes(basename(folder)) ? dirname(folder) : folder;
}

/** VS Code's settings.json has them under `mcp`. */
function serversOf(root: Record<string, unknown>): ListedServer[] {
  const lists = [root.mcpServers, root.servers, isObject(root.mcp) ? root.mcp.servers : undefined];
  const given = lists.filter((list) => list !== undefined);
  if (given.length === 0 && "openapi" in root) throw new Error("it is an OpenAPI document. Load it with openApiTools.");
  if (given.length === 0) throw new Error('it has neither "mcpServers" nor "servers".');
  const servers = new Map<string, ListedServer>();
  for (const list of given) {
    if (!isObject(list)) throw new Error("its servers must be an object, with each server under its name.");
    for (const [name, entry] of Object.entries(list).filter(([key]) => !isComment(key))) {
      const prefix = `${name.replace(/[^\w.:-]/gu, "_").slice(0, PREFIX_CHARS)}_`;
      const other = servers.get(prefix)?.name;
      if (other !== undefined) {
        const both = `${JSON.stringify(other)} and ${JSON.stringify(name)}`;
        throw new Error(`the tools of the servers ${both} would all start with ${prefix}. Rename one.`);
      }
      servers.set(prefix, { name, prefix, entry, isDisabled: isDisabled(entry) });
    }
  }
  return [...servers.values()];
}

/** Other clients' keys are passed over, but a policy that is one brace or one letter off must not be. */
function refuseMisplacedPolicy(root: Record<string, unknown>, servers: readonly ListedServer[]): void {
  const keysOf = (value: unknown): string[] => (isObject(value) ? Object.keys(value) : []);
  const isPolicyKey = (key: string): boolean => OWN_KEYS.test(key) || Object.hasOwn(POLICY_RULES, key.toLowerCase());
  const refuse = (place: string): never => {
    throw new Error(`${place} would be ignored. Toolbay's settings go in one "toolbay" key, at the top of the file.`);
  };
  for (const [key, value] of Object.entries(root)) {
    if (["toolbay", "mcpServers", "servers"].includes(key) || isComment(key)) continue;
    const isOwn = isPolicyKey(key) || /^\W*to+l+[\W_]?b/i.test(key);
    const holdsOwn = keysOf(value).some((inner) => OWN_KEYS.test(inner) || (inner === "deny" && key !== "permissions"));
    if (isOwn || holdsOwn) refuse(JSON.stringify(key));
  }
  for (const { name, entry } of servers) {
    const key = keysOf(entry).find(isPolicyKey);
    if (key) refuse(`${JSON.stringify(key)} in the server ${JSON.stringify(name)}`);
    // People do call a server "search".
    const isServer = keysOf(entry).some((key) => /^(command|type|disabled|\w*url)$/i.test(key));
    if (isPolicyKey(name) && !isServer) refuse(`${JSON.stringify(name)} among the servers`);
  }
}
