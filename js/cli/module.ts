// Loads the user's module, and finds its runtime or its tools.

import { pathToFileURL } from "node:url";
import { isDeepStrictEqual } from "node:util";
import type { Agent } from "../agent/agent.js";
import { agentInternalsOf } from "../agent/internals.js";
import { FACTORY, held, TOOL } from "../define/brand.js";
import { messageOf } from "../define/errors.js";
import { definedFields, isObject } from "../define/fields.js";
import type { FactorySpec, ToolSpec } from "../define/types.js";
import { runnable } from "../environments/runnable.js";
import { internalsOf } from "../runtime/internals.js";
import { isModel } from "../runtime/options.js";
import { isToolEntry } from "../runtime/register.js";
import { buildRuntime } from "../runtime/runtime.js";
import type { Runtime, RuntimeOptions, ToolEntry } from "../runtime/types.js";
import { log } from "../shared/terminal.js";
import { expectFile, UsageError } from "./command.js";
import { isConfigFile } from "./location.js";

export type Storage = Pick<RuntimeOptions, "store" | "artifacts" | "journal">;

export interface Opened {
  readonly runtime: Runtime;
  /** Whether the module made the runtime or chose its store. It then has none of the storage that was asked for. */
  readonly isOwn: boolean;
  /** The module's agent, or one made of its model. */
  agent(): Promise<Agent | undefined>;
}

/** Works with the module's runtime, or with one made of its tools, and closes it afterwards. */
export async function withRuntime<T>(
  module: string,
  work: (runtime: Runtime) => T | Promise<T>,
  { store, lock }: { readonly store?: string | undefined; readonly lock?: string | undefined } = {},
): Promise<T> {
  const { runtime, isOwn } = await openModule(module, { store }, lock);
  try {
    if (isOwn && store !== undefined) {
      throw new UsageError(`${module} exports a runtime, so give the store to its createRuntime, and not as --store.`);
    }
    return await work(runtime);
  } finally {
    await runtime.close({ graceMs: 0 });
  }
}

export async function openModule(module: string, storage: Storage, lock?: string): Promise<Opened> {
  if (isConfigFile(module)) {
    const runtime = await (await import("./gateway.js")).openGateway(module, definedFields(storage), lock);
    return { runtime, isOwn: false, agent: async () => undefined };
  }
  if (lock !== undefined) throw new UsageError("--lock needs a config file, such as mcp.json.");
  const exports = await load(module);
  const { runtimes, agents, tools, groups } = search(exports);
  if (runtimes.size > 1)
    throw new UsageError(`${module} exports ${runtimes.size} runtimes. Make one its default export.`);
  // These two go by their names, which a default export or CommonJS puts one level down.
  const named = { ...(isObject(exports.default) && exports.default), ...exports };
  const model = isModel(named.model) ? named.model : undefined;
  const skills: unknown[] = Array.isArray(named.skills) ? named.skills : [];
  const [own] = runtimes;
  const inherited = own ? {} : settingsOf(module, groups);
  const hasOwnStore = inherited.store !== undefined;
  const settings = { ...inherited, ...(!hasOwnStore && definedFields(storage)), model: model ?? inherited.model };
  const runtime = own ?? runtimeOf(module, tools, settings);
  if (!own) for (const skill of skills.filter(isObject)) runtime.skills.register(skill as never);
  return {
    runtime,
    isOwn: own !== undefined || hasOwnStore,
    async agent() {
      if (agents.size > 1)
        throw new UsageError(`${module} exports ${agents.size} agents. Make one its default export.`);
      const [agent] = agents;
      if (agent || model === undefined) return agent;
      return new (await import("../agent/agent.js")).Agent({ model, runtime });
    },
  };
}

async function load(module: string): Promise<Record<string, unknown>> {
  const path = expectFile(module);
  if (/\.(wasm|ya?ml)$/i.test(path)) {
    const loader = /wasm$/i.test(path) ? "loadSandboxed or loadComponent" : "openApiTools";
    throw new UsageError(`${module} is not a module. Write one that exports what ${loader} makes of it.`);
  }
  try {
    if (!/\.[cm]?tsx?$/.test(path)) return await import(pathToFileURL(path).href);
    const { createJiti } = await import("jiti");
    return await createJiti(import.meta.url, { fsCache: false, interopDefault: false }).import(path);
  } catch (error) {
    const reason = messageOf(error).replace(/\n(?:\s+at |Require stack:).*/s, "");
    throw new Error(`${module} could not be loaded: ${reason}`);
  }
}

/** A brick or a structure, perhaps of another copy of Toolbay. */
interface ToolGroup {
  tools(): readonly ToolEntry[];
  readonly runtime?: unknown;
  readonly bricks?: readonly ToolGroup[];
}

function isToolGroup(value: unknown): value is ToolGroup {
  return isObject(value) && typeof value.tools === "function" && !isToolEntry(value.tools);
}

/** The options of the bricks' own runtimes, so that a served program meets the same hooks as one that is run. */
function settingsOf(module: string, groups: ReadonlySet<ToolGroup>): RuntimeOptions {
  const bricks = [...groups].flatMap((group) => group.bricks ?? group);
  const all = bricks.map((brick) => definedFields(internalsOf(brick.runtime)?.settings ?? {}));
  const merged = Object.assign({}, ...all.toReversed()) as Record<string, unknown>;
  for (const [option, value] of all.flatMap(Object.entries)) {
    if (option === "model" || isDeepStrictEqual(value, merged[option])) continue;
    const advice = "Give them one runtime, or export createRuntime({ tools: structure.tools(), … }).";
    throw new UsageError(`${module} exports bricks whose runtimes differ in ${option}. ${advice}`);
  }
  return merged;
}

interface Found {
  readonly runtimes: Set<Runtime>;
  readonly agents: Set<Agent>;
  readonly tools: Set<unknown>;
  readonly groups: Set<ToolGroup>;
}

function search(exports: Record<string, unknown>): Found {
  const [runtimes, agents, tools] = [new Set<Runtime>(), new Set<Agent>(), new Set<unknown>()];
  const groups = new Set<ToolGroup>();
  // An export may be a list or a record of tools, and CommonJS puts its exports one level further down.
  const collect = (value: unknown, depth: number): void => {
    if (internalsOf(value)) runtimes.add(value as Runtime);
    else if (agentInternalsOf(value)) agents.add(value as Agent);
    else if (isToolEntry(value)) tools.add(value);
    else if (isToolGroup(value)) groups.add(value);
    else if (depth > 0 && (Array.isArray(value) || isObject(value)))
      for (const each of Object.values(value)) collect(each, depth - 1);
  };
  collect(exports.default, 2);
  const [chosen] = runtimes.size === 1 ? runtimes : [];
  if (agents.size === 0) for (const value of Object.values(exports)) collect(value, 1);
  for (const agent of agents) runtimes.add(agent.runtime);
  if (chosen) {
    // The default export has chosen, so only an agent on that runtime counts.
    for (const agent of agents) if (agent.runtime !== chosen) agents.delete(agent);
    return { runtimes: new Set([chosen]), agents, tools, groups };
  }
  for (const group of groups) for (const tool of group.tools()) tools.add(tool);
  return { runtimes, agents, tools, groups };
}

function runtimeOf(module: string, tools: ReadonlySet<unknown>, options: RuntimeOptions): Runtime {
  if (tools.size === 0) throw new UsageError(`${module} exports no tools and no runtime.`);
  // A factory that is exported beside a tool made from it is there for other modules to place.
  const specs = [...tools].map((tool) => held<ToolSpec>(tool, TOOL));
  const placed = new Set<unknown>(specs.flatMap((spec) => [spec?.name, spec?.ownName]));
  const wanted = [...tools].filter((tool) => !placed.has(held<FactorySpec>(tool, FACTORY)?.name ?? null));
  // A brick's quotas may name its runtime's own tools, which aren't served.
  const made = buildRuntime(options, runnable, false);
  for (const tool of wanted) {
    try {
      made.tools.register(tool as ToolEntry);
    } catch (error) {
      const needsOptions = held(tool, FACTORY) && /^Tool "[^"]*": options: /.test(messageOf(error));
      if (!needsOptions) throw error;
      log(`skipped a factory that needs options. ${messageOf(error)}`);
    }
  }
  return made;
}
