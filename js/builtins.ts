// The built-in tools. The core has their schemas and does their work; here they only become tools like any other.

import type { CallerContext, Trust } from "./define/context.js";
import { ToolbayError } from "./define/errors.js";
import { checkFields, isObject, type Rule } from "./define/fields.js";
import { BOOLEAN, checkOptions, isLocation, passedOn } from "./define/option-rules.js";
import { place } from "./define/placement.js";
import type { ResultPolicy, Tool } from "./define/types.js";
import { native } from "./native/index.js";
import { localPath } from "./runtime/local-path.js";

type RecordId = string | number;
type StoredRecord = { table: unknown; id: RecordId; [field: string]: unknown };

/** The arguments and the value of each built-in tool. */
export interface Builtins {
  "kv.get": { input: { key: string }; value: { key: string; value: unknown; encoding?: "utf8" | "base64" } };
  "kv.put": { input: { key: string; value: unknown }; value: { key: string; value: unknown } };
  "kv.delete": { input: { key: string }; value: { key: string; deleted: boolean } };
  "record.insert": {
    input: { table: string; id: RecordId; fields?: Record<string, unknown>; references?: Record<string, string> };
    value: StoredRecord;
  };
  "record.get": { input: { table: string; id: RecordId }; value: StoredRecord };
  "fs.read": { input: { path: string }; value: { path: string; contents: string; encoding?: "base64" } };
  "fs.write": {
    input: { path: string; contents: string; encoding?: "utf8" | "base64" };
    value: { path: string; bytes: number };
  };
  "effect.stage": {
    input: { channel: string; payload?: unknown; idempotency_key?: string };
    value: { staged: true; channel: string; idempotency_key: string };
  };
}

type Name = keyof Builtins;
type Group<Prefix extends string> = Extract<Name, `${Prefix}.${string}`>;

/** One of the named built-in tools. */
export type BuiltinTool<Names extends Name = Name> = {
  [N in Names]: Tool<N, Builtins[N]["value"], Builtins[N]["input"]>;
}[Names];

/** What an app may change of each built-in tool, by its name. The fields mean what they do in `defineTool`. */
export type BuiltinSettings<Names extends Name = Name> = {
  readonly [N in Names]?: {
    readonly description?: string | undefined;
    readonly needsApproval?:
      | boolean
      | ((input: Builtins[N]["input"], context: CallerContext<object>) => boolean | PromiseLike<boolean>)
      | undefined;
    readonly resultTrust?: Trust | undefined;
    readonly timeoutMs?: number | undefined;
    readonly results?: ResultPolicy | undefined;
  };
};

interface Sharing {
  /**
   * Each tenant has a folder of its own, unless this is `true`. `false` also says that the files which are already in
   * the root belong to calls with no tenant.
   */
  readonly shared?: boolean | undefined;
}

const KV = ["kv.get", "kv.put", "kv.delete"] as const;
const RECORD = ["record.insert", "record.get"] as const;
const FS = ["fs.read", "fs.write"] as const;
const EFFECT = ["effect.stage"] as const;
const SETTINGS = passedOn("description", "needsApproval", "requiresApproval", "resultTrust", "timeoutMs", "results");
const TOOL_SETTINGS: Rule = [(value) => value === null || isObject(value), "an object, as in { needsApproval: true }"];

/** Every built-in tool. The `fs` tools are confined to the folder `root`, or to a tenant's own beside it. */
export function builtinTools(root: string | URL, settings?: BuiltinSettings & Sharing): BuiltinTool[] {
  return defineBuiltins("builtinTools", [...KV, ...RECORD, ...FS, ...EFFECT], settings, folder(root));
}

/**
 * `kv.get`, `kv.put` and `kv.delete`, on the keys of `ctx.store`. Bytes that a Rust or wasm tool stored, and that
 * aren't JSON, come as a string with an `encoding`.
 */
export function kvTools(settings?: BuiltinSettings<Group<"kv">>): BuiltinTool<Group<"kv">>[] {
  return defineBuiltins("kvTools", KV, settings);
}

/**
 * `record.insert` and `record.get`, which check that ids are unique and that references lead somewhere. A table's name
 * has letters, digits, `_` and `-`. An id is an integer or up to 200 characters, and `7` and `"7"` are the same. A
 * taken id is a `unique_violation`. A field in `references` is a `foreign_key_violation` if it refers to no record, and
 * a `not_null_violation` if it is absent or null.
 */
export function recordTools(settings?: BuiltinSettings<Group<"record">>): BuiltinTool<Group<"record">>[] {
  return defineBuiltins("recordTools", RECORD, settings);
}

/**
 * `fs.read` and `fs.write`, confined to the folder `root`, or to a tenant's own beside it. A write makes missing
 * folders, and goes to a temporary file that is synced and renamed. A replaced file keeps its mode, and its owner where
 * the process may set that, but not extended attributes or other hard links. A path that can't be used is
 * `file_not_found`, `permission_denied` or `invalid_value`.
 */
export function fsTools(
  root: string | URL,
  settings?: BuiltinSettings<Group<"fs">> & Sharing,
): BuiltinTool<Group<"fs">>[] {
  return defineBuiltins("fsTools", FS, settings, folder(root));
}

/** `effect.stage`, which reaches every channel in the runtime's `effects`. */
export function effectTools(settings?: BuiltinSettings<Group<"effect">>): BuiltinTool<Group<"effect">>[] {
  return defineBuiltins("effectTools", EFFECT, settings);
}

function folder(root: unknown): string {
  if (isLocation(root)) return localPath(root);
  throw new ToolbayError("invalid_definition", 'The fs tools need a folder, as in builtinTools("./workspace").');
}

function defineBuiltins<Names extends Name>(
  caller: string,
  names: readonly Names[],
  settings: unknown = {},
  root?: string,
) {
  const rules = Object.fromEntries(names.map((name) => [name, TOOL_SETTINGS]));
  // A misspelt name must not leave a tool without the approval that was meant for it.
  checkOptions(caller, settings, root === undefined ? rules : { ...rules, shared: BOOLEAN }, "invalid_definition");
  const checked = settings as BuiltinSettings & Sharing;
  return names.map((name) => builtin(name, checked[name] ?? {}, root, checked.shared) as BuiltinTool<Names>);
}

function builtin(
  name: Name,
  settings: { readonly description?: string | undefined },
  root: string | undefined,
  shared: boolean | undefined,
): Tool {
  checkOptions(`Tool "${name}"`, settings, SETTINGS, "invalid_definition");
  const own: { description: string } = JSON.parse(native().tools.describeBuiltin(name, root));
  const description = settings.description ?? own.description;
  const fields = checkFields("defineTool", { ...own, ...settings, name, description });
  return place({ ...fields, work: { kind: "builtin", root, shared } });
}
