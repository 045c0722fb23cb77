// The built-in tools. The core has their schemas and does their work; here they only become tools like any other.

import { attempt } from "./bridge/native.js";
import type { CallerContext, Trust } from "./define/context.js";
import { badDefinition, ToolbayError } from "./define/errors.js";
import { checkFields, isObject } from "./define/fields.js";
import { place } from "./define/placement.js";
import type { ResultPolicy, Tool } from "./define/types.js";
import { localPath } from "./environments.js";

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
export type BuiltinTool<Names extends Name = Name> = { [N in Names]: Tool<N, Builtins[N]["value"]> }[Names];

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

const KV = ["kv.get", "kv.put", "kv.delete"] as const;
const RECORD = ["record.insert", "record.get"] as const;
const FS = ["fs.read", "fs.write"] as const;
const EFFECT = ["effect.stage"] as const;
const SETTINGS = ["description", "needsApproval", "requiresApproval", "resultTrust", "timeoutMs", "results"];

/** Every built-in tool. The `fs` tools are confined to the folder `root`. */
export function builtinTools(root: string | URL, settings?: BuiltinSettings): BuiltinTool[] {
  return offer([...KV, ...RECORD, ...FS, ...EFFECT], settings, folder(root));
}

/** `kv.get`, `kv.put` and `kv.delete`, on the keys of `ctx.store`. */
export function kvTools(settings?: BuiltinSettings<Group<"kv">>): BuiltinTool<Group<"kv">>[] {
  return offer(KV, settings);
}

/** `record.insert` and `record.get`, which check that ids are unique and that references lead somewhere. */
export function recordTools(settings?: BuiltinSettings<Group<"record">>): BuiltinTool<Group<"record">>[] {
  return offer(RECORD, settings);
}

/** `fs.read` and `fs.write`, confined to the folder `root`. */
export function fsTools(root: string | URL, settings?: BuiltinSettings<Group<"fs">>): BuiltinTool<Group<"fs">>[] {
  return offer(FS, settings, folder(root));
}

/** `effect.stage`, which reaches every channel in the runtime's `effects`. */
export function effectTools(settings?: BuiltinSettings<Group<"effect">>): BuiltinTool<Group<"effect">>[] {
  return offer(EFFECT, settings);
}

function folder(root: unknown): string {
  if (root instanceof URL || (typeof root === "string" && root !== "")) return localPath(root);
  throw new ToolbayError("invalid_definition", 'The fs tools need a folder, as in builtinTools("./workspace").');
}

function offer<Names extends Name>(names: readonly Names[], settings: unknown = {}, root?: string) {
  // A misspelt name must not leave a tool without the approval that was meant for it.
  if (!isObject(settings) || Object.keys(settings).some((key) => !names.includes(key as Names))) {
    throw new ToolbayError("invalid_definition", `Settings go under a built-in tool's name: ${names.join(", ")}.`);
  }
  return names.map((name) => builtin(name, settings[name] ?? {}, root) as BuiltinTool<Names>);
}

function builtin(name: Name, settings: unknown, root: string | undefined): Tool {
  if (!isObject(settings) || Object.keys(settings).some((key) => !SETTINGS.includes(key))) {
    throw badDefinition(name, "settings", `give an object with any of ${SETTINGS.join(", ")}.`);
  }
  const own: { description: string } = JSON.parse(attempt((addon) => addon.describeBuiltin(name, root)));
  const description = settings.description ?? own.description;
  const fields = checkFields("defineTool", { ...own, ...settings, name, description });
  return place({ ...fields, work: { kind: "builtin", root } });
}
