// Checks what an app passes to a remote environment, and what it places there.

import { TOOL } from "../../define/brand.js";
import type { PlacedTool } from "../../define/environment.js";
import { ToolbayError } from "../../define/errors.js";
import { isRecord, type Rule } from "../../define/fields.js";
import { BOOLEAN, checkOptions, isLocation, PASSED_ON, type Rules } from "../../define/option-rules.js";
import { isComponent } from "../../define/placement.js";
import type { PackagedImplementation } from "../../define/types.js";
import { localPath } from "../../runtime/local-path.js";
import { MAX_TIMER_MS } from "../../shared/timers.js";
import { parseHttpUrl } from "../../shared/url.js";
import { isPlain } from "../../values/plain.js";

/** The options of both `nodeEnv` and `pythonEnv`. */
export interface ProcessEnvOptions {
  /** The working directory of the tools. It doesn't confine them. */
  readonly workspace: string | URL;
  /** The child's environment variables. It inherits none, not even `PATH`. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Local files to install in place of the registry's, by package name. */
  readonly packages?: Readonly<Record<string, string | URL>> | undefined;
  /**
   * The URL of the registry, in place of the one that the package manager is set up with. npm reads the user's
   * `.npmrc`, but not the project's.
   */
  readonly registry?: string | URL | undefined;
  /** Lets packages run code of their own while they are installed. Off by default. */
  readonly installScripts?: boolean | undefined;
  /** How many children there may be at once. Further calls wait. 8 by default. */
  readonly maxProcesses?: number | undefined;
  /** How long a tool has to stop once its call has ended, before its process group is killed. 1 s by default. */
  readonly graceMs?: number | undefined;
}

export type ProcessSettings = ReturnType<typeof readProcessOptions>;

const PLAIN_OBJECT: Rule = [isRecord, "a plain object"];
const PROCESS_OPTIONS: Rules = {
  workspace: PASSED_ON,
  env: PLAIN_OBJECT,
  packages: PLAIN_OBJECT,
  registry: PASSED_ON,
  installScripts: BOOLEAN,
  maxProcesses: [(value) => Number.isSafeInteger(value) && Number(value) >= 1, "1 or more"],
  graceMs: [(ms) => typeof ms === "number" && ms > 0 && ms <= MAX_TIMER_MS, "a number of milliseconds above 0"],
};

export function badOption(caller: string, problem: string): ToolbayError {
  return new ToolbayError("invalid_definition", `${caller}: ${problem}.`);
}

/** The URL is never quoted, as it may hold a secret. */
export function httpUrl(environment: string, field: string, given: unknown): URL {
  const url = (typeof given === "string" || given instanceof URL) && parseHttpUrl(given);
  if (url) return url;
  throw badOption(environment, `${field} must be an http or https URL`);
}

export function readProcessOptions(name: string, options: ProcessEnvOptions, others: Rules = {}) {
  checkOptions(name, options, { ...PROCESS_OPTIONS, ...others }, "invalid_definition");
  const { workspace, env = {}, packages = {}, registry, installScripts = false } = options;
  const { maxProcesses = 8, graceMs = 1000 } = options;
  const path = (field: string, given: unknown): string => {
    if (isLocation(given)) return localPath(given);
    throw badOption(name, `${field} must be a path or a file URL`);
  };
  const variables = Object.entries(env).filter(([, value]) => value !== undefined);
  for (const [key, value] of variables) {
    if (!/^[^=\0]+$/.test(key)) throw badOption(name, "env has a name that no variable can have");
    if (typeof value !== "string" || value.includes("\0"))
      throw badOption(name, `env.${key} must be a string, with no NUL`);
  }
  return {
    name,
    workspace: path("workspace", workspace),
    variables: Object.fromEntries(variables) as Record<string, string>,
    packages: new Map(Object.entries(packages).map(([key, file]) => [key, path(`packages.${key}`, file)])),
    registry: registry === undefined ? undefined : httpUrl(name, "registry", registry).href,
    installScripts,
    maxProcesses,
    graceMs,
  };
}

export function checkOptionsAreJson(tool: PlacedTool): void {
  const { givenOptions, options } = tool[TOOL];
  if (!isPlain(givenOptions ?? options))
    throw new Error("its options must be plain JSON, to be sent to where it runs.");
}

/** The implementation of a tool that a child process can run. */
export function packageOf(environment: string, tool: PlacedTool): PackagedImplementation {
  if (isComponent(tool[TOOL])) throw new Error(`${environment}() can't run a component. Use wasmEnv().`);
  if (!tool.implementation) {
    throw new Error(
      `${environment}() runs only packaged tools, and this one's code is in this process. ` +
        "Package it with toolbay build, or describe its package with bindTool.",
    );
  }
  checkOptionsAreJson(tool);
  return tool.implementation;
}

/** npm and pip both read a name or a version with such an ending as a file. */
export function looksLikeFile(text: string): boolean {
  return /\.(?:whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)$/i.test(text);
}
