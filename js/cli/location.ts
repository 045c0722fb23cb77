// Where a command's store is, and how to print that without its secrets.

import { statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ToolbayError } from "../define/errors.js";
import { createRuntime } from "../environments/create-runtime.js";
import type { Runtime } from "../runtime/types.js";
import { isPostgres } from "../server/options.js";
import type { Invocation } from "./command.js";

const DEFAULT_STORE = "toolbay.db";

/** Whether it is an MCP client's config file, whose servers are then the tools. */
export const isConfigFile = (module: string): boolean => /\.jsonc?$/i.test(module);

/**
 * Clients start a server in any folder, so a gateway keeps its files beside its config file. Those of any but `mcp.json`
 * start with its name, as two files in a folder may use one name for different servers.
 */
export function besideConfig(config: string, name: string): string {
  const own = basename(config);
  return join(dirname(resolve(config)), own === "mcp.json" ? name : `${own.replace(/\.json$/, "")}.${name}`);
}

/** The store that a command is given, or else the one that a server would use. */
export function serviceStoreOf(invocation: Invocation, module = ""): { store: string; isChosen: boolean } {
  const chosen = invocation.values.store ?? (process.env.TOOLBAY_STORE || undefined);
  const usual = isConfigFile(module) ? besideConfig(module, DEFAULT_STORE) : DEFAULT_STORE;
  return { store: chosen ?? usual, isChosen: chosen !== undefined };
}

/** A config file's calls and charges are in one store, whichever command opens it. A module has its own. */
export const gatewayStoreOf = (invocation: Invocation, module: string): string | undefined =>
  isConfigFile(module) ? serviceStoreOf(invocation, module).store : undefined;

/** A store as it can be printed: a URL has neither its user and password nor its parameters. */
export function storeName(store: string | undefined): string {
  if (store === undefined) return "memory";
  if (!store.includes("://")) return store;
  // An @ after the ? may end a password or be part of one, so neither side of it is safe to show.
  if (/[?#].*@/s.test(store)) return `${store.slice(0, store.indexOf("://"))}://…`;
  // A password that wasn't escaped may have a slash in it, and then reads as a port and a path.
  return store.replace(/\/\/.*@/s, "//").replace(/[?#].*/s, "");
}

/** A file's absolute path. Any other URL stays as it is. */
export function absolute(store: string): string {
  if (/^file:/i.test(store)) return fileURLToPath(store);
  return /^\s*[a-z][a-z\d+]+:/i.test(store) ? store : resolve(store);
}

/**
 * Works with a runtime that has no tools, on a store that is made only if `create` says so. It never calls `ready()`,
 * which would prune by the default limits rather than the app's.
 */
export async function withStoreAt<T>(
  store: string,
  { create }: { readonly create: boolean },
  work: (runtime: Runtime) => Promise<T>,
): Promise<T> {
  const isDatabase = isPostgres(store);
  // The runtime validates the location first, so that a URL is refused as one and its password isn't printed.
  const runtime = createRuntime({
    store: isDatabase && !create ? `${store.trim()}${store.includes("?") ? "&" : "?"}create=false` : store,
  });
  try {
    if (!isDatabase && !create && !statSync(absolute(store), { throwIfNoEntry: false })?.size) {
      throw new ToolbayError("store_unavailable", `There is no store at ${store}. Give the app's as --store.`);
    }
    return await work(runtime);
  } finally {
    await runtime.close();
  }
}
