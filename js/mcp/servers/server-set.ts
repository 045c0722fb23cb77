// The servers of one config file, from their start to their end.

import { TOOL } from "../../define/brand.js";
import { messageOf, misuse } from "../../define/errors.js";
import type { Tool } from "../../define/types.js";
import { internalsOf } from "../../runtime/internals.js";
import type { Runtime, RuntimeOptions } from "../../runtime/types.js";
import { oneLine } from "../../shared/terminal.js";
import { waitAtMost } from "../../shared/timers.js";
import { warn } from "../../shared/warn.js";
import { readEntry } from "./config/entry.js";
import type { Config } from "./config/index.js";
import { badConfig } from "./config/json-file.js";
import { isUnder, type Unmatched, unmatched } from "./config/unmatched.js";
import { Follower, handlerOf, type Offered, type Origins } from "./follower.js";
import type { McpServers, McpServersOptions } from "./index.js";
import { type LockFile, Pins } from "./pins.js";
import { ServerTools, type Shared, warnOfServer } from "./server-tools.js";

const STARTUP_MS = 10_000;

export interface ServerSetOptions extends Omit<McpServersOptions, "lock"> {
  readonly lock?: LockFile | undefined;
  /** Lets calls that are open at once run side by side. */
  readonly parallel?: boolean | undefined;
  readonly isReview?: Shared["isReview"];
}

export class ServerSet implements McpServers {
  readonly runtimeOptions: RuntimeOptions;
  /** Those that are enabled, and whose entries can be used. */
  readonly servers: ServerTools[] = [];
  readonly #config: Config;
  readonly #pins: Pins;
  readonly #followers = new Map<Runtime, Follower>();
  readonly #origins: Origins = new WeakMap();
  readonly #given = new Set<string>();
  readonly #warned = new Set<string>();
  /** Those that have been up with every name that the policy has for them. */
  readonly #checked = new Set<ServerTools>();
  #offered: Offered = new Map();
  #state: "starting" | "open" | "closed" = "starting";

  /** Resolves when every server has listed its tools or failed, or `startupMs` has passed. */
  static async open(config: Config, options: ServerSetOptions): Promise<ServerSet> {
    const set = new ServerSet(config, options);
    try {
      await set.#start(options.startupMs ?? STARTUP_MS);
      return set;
    } catch (error) {
      await set.close();
      throw error;
    }
  }

  private constructor(config: Config, options: ServerSetOptions) {
    const { headers, lock, onChange, isReview, startupMs: _, ...toolOptions } = options;
    const enabled = config.servers.filter(({ isDisabled }) => !isDisabled);
    this.runtimeOptions = config.policy.runtimeOptions;
    this.#config = config;
    this.#pins = new Pins(
      enabled.map(({ name }) => name),
      lock,
    );
    const onUpdate = (): void => this.#update();
    const shared: Shared = { policy: config.policy, pins: this.#pins, toolOptions, onChange, isReview, onUpdate };
    for (const server of enabled) {
      const { name } = server;
      try {
        const own = readEntry(server.entry, config.workspace, (problem) => warnOfServer(name, problem));
        const entry = own.type === "stdio" ? { ...own, env: { ...own.env, ...config.env } } : own;
        this.servers.push(new ServerTools(server, entry, headers && ((caller) => headers(name, caller)), shared));
      } catch (error) {
        warnOfServer(name, `is left out. ${messageOf(error)}`);
      }
    }
  }

  get tools(): Tool[] {
    for (const key of this.#offered.keys()) this.#given.add(key);
    return [...this.#offered.values()];
  }

  readonly follow = (given: Runtime<unknown>): (() => void) => {
    if (!internalsOf(given)) throw misuse("follow takes a runtime, as in createRuntime({ tools: servers.tools }).");
    const runtime = given as Runtime;
    const kept = runtime.quotas.list().map(({ name }) => name);
    for (const { name } of (this.runtimeOptions.quotas ?? []).filter((quota) => !kept.includes(quota.name))) {
      this.#warnOnce(`the runtime lacks the quota ${JSON.stringify(name)}. Pass it ...servers.runtimeOptions.`);
    }
    const follower = this.#followers.get(runtime) ?? new Follower(runtime, this.#origins, this.#given);
    this.#followers.set(runtime, follower);
    follower.update(this.#offered);
    return () => void this.#followers.delete(runtime);
  };

  readonly close = async (): Promise<void> => {
    this.#state = "closed";
    this.#followers.clear();
    this.#pins.close();
    await Promise.all(this.servers.map(({ upstream }) => upstream.close()));
  };

  async #start(waitMs: number): Promise<void> {
    const starting = new Set(this.servers);
    const started = this.servers.map(async (server) => {
      // It has warned of its own failure.
      await server.upstream.refresh().catch(() => {});
      starting.delete(server);
    });
    await waitAtMost(waitMs, Promise.all(started));
    for (const { name } of starting) warnOfServer(name, `is still starting after ${waitMs} ms. Its tools will follow.`);
    const wrong = this.#unmatched().filter(({ isName }) => isName);
    if (wrong.length > 0) throw badConfig(this.#config.source, wrong.map(({ message }) => message).join(" "));
    this.#state = "open";
    this.#update();
    this.#pins.watch(() => void Promise.all(this.servers.map((server) => server.update())));
  }

  #update(): void {
    if (this.#state !== "open") return;
    const problems = this.#unmatched();
    for (const { message } of problems) this.#warnOnce(message);
    const servers = this.servers.filter((server) => this.#passes(server, problems));
    // The tool `b_c` of the server `a` must not pass for the tool `c` of the server `a_b`.
    const owners = new Map<string, Tool>();
    for (const { name, tools } of servers.toSorted((a, b) => b.prefix.length - a.prefix.length)) {
      for (const [key, tool] of tools) {
        if (!owners.has(tool.name)) owners.set(tool.name, tool);
        else this.#warnOnce(`${key} of the server ${JSON.stringify(name)} is left out: another tool has its name.`);
      }
    }
    const offered = servers.flatMap(({ tools }) => [...tools].filter(([, tool]) => owners.get(tool.name) === tool));
    for (const [key, tool] of offered) this.#origins.set(handlerOf(tool[TOOL]), { key, tool });
    this.#offered = new Map(offered);
    for (const follower of this.#followers.values()) follower.update(this.#offered);
  }

  /** A misspelt name stops the start. If its server comes up later, it must not leave a tool ungated then. */
  #passes(server: ServerTools, problems: readonly Unmatched[]): boolean {
    if (this.#checked.has(server)) return true;
    if (!server.knownNames) return false;
    const wrong = problems.find(({ isName, text }) => isName && isUnder(server, text));
    if (wrong) this.#warnOnce(`the tools of the server ${JSON.stringify(server.name)} are withheld. ${wrong.message}`);
    else this.#checked.add(server);
    return !wrong;
  }

  #unmatched(): Unmatched[] {
    const known = new Map(this.servers.map(({ prefix, knownNames }) => [prefix, knownNames]));
    const unlisted = this.#config.servers.filter(({ prefix }) => !known.get(prefix));
    const names = [...known.values()].flatMap((each) => each ?? []);
    return unmatched(this.#config.policy, names, unlisted);
  }

  #warnOnce(problem: string): void {
    if (!this.#warned.has(problem)) warn("TOOLBAY_MCP_CONFIG", oneLine(`${this.#config.source}: ${problem}`));
    this.#warned.add(problem);
  }
}
