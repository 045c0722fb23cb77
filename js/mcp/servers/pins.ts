// The definitions that have been accepted, in memory and in a lock file.

import { randomUUID } from "node:crypto";
import { existsSync, renameSync, rmSync, unwatchFile, watchFile, writeFileSync } from "node:fs";
import { messageOf } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import { warn } from "../../shared/warn.js";
import { badConfig, readJsonFile } from "./config/json-file.js";
import type { McpToolDefinition } from "./definition.js";

const VERSION = 1;
const WATCH_MS = 500;
/** As indented JSON, in which a definition that nests too deeply is longer than this too. */
const USUAL_PIN_CHARS = 100_000;

/** A tool keeps the name that it was pinned under, so that no later tool takes it from under the policies for that name. */
export type Pin = McpToolDefinition & { readonly name: string };
/** One server's, by the names that it gives its tools. */
export type Pinned = ReadonlyMap<string, Pin>;
/** `null` is for a server that was down when the file was made. */
type Servers = Map<string, Pinned | null>;

export interface LockFile {
  readonly path: string;
  /** Whether to make it, if it is missing. */
  readonly create: boolean;
}

export class Pins {
  readonly #path: string | undefined;
  #servers: Servers;
  #hasFile: boolean;
  #onEdit: (() => void) | undefined;

  constructor(servers: readonly string[], lock: LockFile | undefined) {
    this.#path = lock?.path;
    this.#hasFile = lock !== undefined && (lock.create || existsSync(lock.path));
    this.#servers = new Map(servers.map((name) => [name, null]));
    if (lock && existsSync(lock.path)) this.#servers = read(lock.path);
    else if (lock?.create) write(lock.path, this.#servers);
  }

  /** `null` if the server's first listing is to be its pins. One that the lock file doesn't name has none. */
  of(server: string): Pinned | null {
    const pinned = this.#servers.get(server);
    return pinned === undefined ? new Map() : pinned;
  }

  /** They hold for this process even if it throws, as the file can't be written. */
  set(server: string, pinned: Pinned): void {
    this.#servers.set(server, pinned);
    if (!this.#hasFile || !this.#path) return;
    // Another process may have pinned other servers since.
    const servers = existsSync(this.#path) ? read(this.#path) : new Map(this.#servers);
    // A server that got no entry would be trusted afresh at each start, so as much is pinned as fits.
    for (const kept of fewerAndFewer(pinned)) {
      if (!write(this.#path, servers.set(server, kept))) continue;
      if (kept === pinned) return;
      break;
    }
    throw badConfig(this.#path, "a tool's definition is too large, or nests too deeply. Put that tool under deny.");
  }

  /** Takes in what another process writes to the file, such as `toolbay mcp lock`. */
  watch(onChange: () => void): void {
    const path = this.#path;
    if (!path) return;
    this.#onEdit = () => {
      if (!existsSync(path)) return;
      try {
        for (const [server, pinned] of read(path)) if (pinned) this.#servers.set(server, pinned);
        this.#hasFile = true;
        onChange();
      } catch (error) {
        warn("TOOLBAY_MCP_PIN", `The pins stay as they were. ${messageOf(error)}`);
      }
    };
    watchFile(path, { interval: WATCH_MS, persistent: false }, this.#onEdit);
  }

  close(): void {
    if (this.#path && this.#onEdit) unwatchFile(this.#path, this.#onEdit);
  }
}

function read(path: string): Servers {
  // The reader's objects have no prototype, and wouldn't compare equal to a listing's.
  const file: unknown = JSON.parse(JSON.stringify(readJsonFile(path)));
  const servers = isObject(file) && file.version === VERSION && isObject(file.servers) ? file.servers : undefined;
  const isPinned = (tools: unknown): boolean =>
    tools === null ||
    (isObject(tools) && Object.values(tools).every((pin) => isObject(pin) && typeof pin.name === "string"));
  if (!servers || !Object.values(servers).every(isPinned)) {
    throw badConfig(path, `it is not a lock file of version ${VERSION}. Restore it, or delete it and lock again.`);
  }
  return new Map(Object.entries(servers).map(([name, tools]) => [name, tools ? new Map(Object.entries(tools)) : null]));
}

function* fewerAndFewer(pinned: Pinned): Generator<Pinned> {
  yield pinned;
  yield new Map([...pinned].filter(([, pin]) => JSON.stringify(pin, undefined, 2).length <= USUAL_PIN_CHARS));
  yield new Map();
}

/**
 * Sorted, so that a review shows only what has changed. It gives `false` and leaves the file as it was if it couldn't be
 * read back, which would stop the next start for every server.
 */
function write(path: string, servers: Servers): boolean {
  const sorted = <Value>(map: ReadonlyMap<string, Value>): [string, Value][] =>
    [...map].sort(([a], [b]) => (a < b ? -1 : 1));
  const entries = sorted(servers).map(([name, tools]) => [name, tools && Object.fromEntries(sorted(tools))]);
  const text = `${JSON.stringify({ version: VERSION, servers: Object.fromEntries(entries) }, undefined, 2)}\n`;
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    writeFileSync(draft, text, { flush: true });
    if (!isReadable(draft)) return false;
    renameSync(draft, path);
    return true;
  } catch (error) {
    throw badConfig(path, `it can't be written. ${messageOf(error)}.`);
  } finally {
    rmSync(draft, { force: true });
  }
}

function isReadable(draft: string): boolean {
  try {
    readJsonFile(draft);
    return true;
  } catch {
    return false;
  }
}
