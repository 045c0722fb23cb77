// One server's entry in a config file.

import { homedir } from "node:os";
import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { isObject, type Rule } from "../../../define/fields.js";
import { BOOLEAN, type Rules, STRING } from "../../../define/option-rules.js";
import { suggest } from "../../../define/suggest.js";
import { hasLogin, parseHttpUrl } from "../../../shared/url.js";
import { isComment, readText } from "./json-file.js";
import { withVariables } from "./variables.js";

type Strings = Readonly<Record<string, string>>;

export interface StdioEntry {
  readonly type: "stdio";
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Strings;
  readonly cwd: string;
}

export interface HttpEntry {
  /** `url` is for an entry that doesn't say which of the two its server speaks. */
  readonly type: "http" | "sse" | "url";
  readonly url: URL;
  readonly headers: Strings;
}

export type Entry = StdioEntry | HttpEntry;

const TYPES = new Map<string, Entry["type"]>([
  ["stdio", "stdio"],
  ["local", "stdio"],
  ["http", "http"],
  ["streamablehttp", "http"],
  ["sse", "sse"],
]);

const isScalar = (value: unknown): boolean => ["string", "number", "boolean"].includes(typeof value);
const SCALARS: Rule = [
  (value) => isObject(value) && Object.values(value).every((each) => each === null || isScalar(each)),
  "an object of strings",
];
const RULES: Rules = {
  type: STRING,
  command: STRING,
  args: [(value) => Array.isArray(value) && value.every(isScalar), "an array of strings"],
  env: SCALARS,
  envFile: STRING,
  cwd: STRING,
  url: STRING,
  headers: SCALARS,
  disabled: BOOLEAN,
  enabled: BOOLEAN,
};
/** Other clients' keys that can be dropped without loss. */
const HARMLESS = ["name", "description", "version", "gallery", "dev", "autoApprove", "alwaysAllow", "sandboxEnabled"];

export const isDisabled = (given: unknown): boolean =>
  isObject(given) && (given.disabled === true || given.enabled === false);

/** Throws if the server can't be started as its entry asks. */
export function readEntry(given: unknown, workspace: string, report: (problem: string) => void): Entry {
  if (!isObject(given)) throw new Error("Its entry must be an object.");
  if (given.sandboxEnabled) throw new Error("It asks for an editor's sandbox, which Toolbay can't give it.");
  const known: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(given)) {
    if (value === undefined || value === null || isComment(key) || HARMLESS.includes(key)) continue;
    const rule = Object.hasOwn(RULES, key) ? RULES[key] : undefined;
    if (!rule) report(`has the key ${JSON.stringify(key)}, which is ignored. ${suggest(key, Object.keys(RULES))}`);
    else if (!rule[0](value)) throw new Error(`Its ${key} must be ${rule[1]}.`);
    else known[key] = value;
  }
  const fields = withVariables(known, workspace) as Fields;
  const implied = fields.command === undefined ? "url" : "stdio";
  const type = fields.type === undefined ? implied : TYPES.get(fields.type.toLowerCase().replace(/[^a-z]/g, ""));
  if (!type) throw new Error(`Its type is ${JSON.stringify(fields.type)}, and must be stdio, http or sse.`);
  if (fields.type === undefined && !fields.command === !fields.url) throw new Error("Give it a command or a url.");
  return type === "stdio" ? stdioEntry(fields, workspace) : httpEntry(type, fields);
}

interface Fields extends Partial<Record<"type" | "command" | "envFile" | "cwd" | "url", string>> {
  readonly args?: unknown[];
  readonly env?: object;
  readonly headers?: object;
}

function stdioEntry({ command, args = [], env, envFile, cwd = "" }: Fields, workspace: string): StdioEntry {
  if (!command?.trim()) throw new Error("It has no command.");
  const fromFile = envFile ? parseEnv(readText(resolve(workspace, withHome(envFile)))) : {};
  return {
    type: "stdio",
    command: withHome(command.trim()),
    args: args.map(String),
    env: { ...stringsOf(fromFile), ...stringsOf(env) },
    cwd: resolve(workspace, withHome(cwd)),
  };
}

/** No message quotes the URL or a header, as either may be a credential. */
function httpEntry(type: HttpEntry["type"], { url = "", headers }: Fields): HttpEntry {
  const parsed = parseHttpUrl(url);
  if (!parsed) throw new Error("Its url must start with http:// or https://.");
  if (hasLogin(parsed)) throw new Error("Its url can't hold a user or a password. Use headers.");
  return { type, url: parsed, headers: checkedHeaders(stringsOf(headers)) };
}

/** With their names in lower case. */
export function checkedHeaders(headers: Strings | Headers): Strings {
  try {
    return Object.fromEntries(new Headers(headers));
  } catch {
    throw new Error("A header has a name or a value that HTTP doesn't allow.");
  }
}

const withHome = (path: string): string => path.replace(/^~(?=$|[\\/])/, homedir);

function stringsOf(values: object = {}): Strings {
  const given = Object.entries(values).filter(([, value]) => value !== null);
  return Object.fromEntries(given.map(([key, value]) => [key, String(value)]));
}
