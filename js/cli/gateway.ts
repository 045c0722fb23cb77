// A config file's MCP servers, behind one runtime.

import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import { runnable } from "../environments/runnable.js";
import { readEntry } from "../mcp/servers/config/entry.js";
import { type Config, readConfig } from "../mcp/servers/config/index.js";
import { ServerSet } from "../mcp/servers/server-set.js";
import { buildRuntime } from "../runtime/runtime.js";
import type { Runtime } from "../runtime/types.js";
import { unlessThrown } from "../shared/errors.js";
import { sha256 } from "../shared/hash.js";
import { UsageError } from "./command.js";
import { besideConfig, isConfigFile } from "./location.js";
import type { Storage } from "./module.js";

/** Tells a gateway which files the gateways above it serve, so that a script between two can't hide a loop. */
const SERVED_VARIABLE = "TOOLBAY_GATEWAYS";

export const lockPathOf = (config: string, chosen: string | undefined): string =>
  chosen === undefined ? besideConfig(config, "toolbay.lock.json") : resolve(chosen);

/** Closing the runtime closes the servers. A lock file is made only if one is named. */
export async function openGateway(file: string, storage: Storage, lock: string | undefined): Promise<Runtime> {
  const config = readGatewayConfig(file);
  // Made first, so that a mistake in its options starts no server.
  const runtime = buildRuntime({ ...config.policy.runtimeOptions, ...storage }, runnable, false);
  const closeRuntime = runtime.close;
  try {
    const lockFile = { path: lockPathOf(file, lock), create: lock !== undefined };
    // Calls that a client makes at once would run side by side without a gateway, too.
    const servers = await ServerSet.open(config, { lock: lockFile, parallel: true });
    servers.follow(runtime);
    return Object.assign(runtime, {
      close: (options) => closeRuntime(options).finally(servers.close),
    } satisfies Pick<Runtime, "close">);
  } catch (error) {
    await closeRuntime();
    throw error;
  }
}

export function readGatewayConfig(file: string): Config {
  if (!existsSync(file)) throw new UsageError(`There is no file ${file}.`);
  const [config, path] = [readConfig(file), realpathSync(file)];
  const above = process.env[SERVED_VARIABLE]?.split(",") ?? [];
  const own = sha256(path).slice(0, 16);
  const looping = serverThatServes(config, [path]);
  if (looping !== undefined || above.includes(own)) {
    const how = looping === undefined ? "through one of its commands" : `as the server ${JSON.stringify(looping)}`;
    const advice = "Keep the servers in a file of their own, and list only the gateway in the client's.";
    throw new UsageError(`${file} lists the gateway itself, ${how}. ${advice}`);
  }
  return { ...config, env: { [SERVED_VARIABLE]: [...above, own].join() } };
}

/**
 * The server that is a gateway for one of these files, directly or through other gateways. A broken entry or file is
 * passed over, as the gateway that reads it reports it.
 */
function serverThatServes({ servers, workspace }: Config, files: readonly string[]): string | undefined {
  const leadsBack = (file: string): boolean =>
    files.includes(file) || unlessThrown(() => serverThatServes(readConfig(file), [...files, file])) !== undefined;
  return servers.find(
    ({ entry, isDisabled }) => !isDisabled && unlessThrown(() => servedFiles(entry, workspace))?.some(leadsBack),
  )?.name;
}

function servedFiles(given: unknown, workspace: string): string[] {
  const entry = readEntry(given, workspace, () => {});
  if (entry.type !== "stdio") return [];
  // An argument may be a shell's whole command line.
  const words = entry.args.flatMap((arg) => [arg, ...(arg.match(/"[^"]*"|'[^']*'|[^\s;&|]+/g) ?? [])]);
  if (!words.includes("mcp") || !words.includes("serve")) return [];
  const paths = words.map((word) => resolve(entry.cwd, word.replace(/^(["'])(.*)\1$/, "$2")));
  return paths.filter((path) => isConfigFile(path) && existsSync(path)).map((path) => realpathSync(path));
}
