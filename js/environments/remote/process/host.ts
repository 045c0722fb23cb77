// What `nodeEnv` and `pythonEnv` share: a package is installed once, and its calls go to a pool of children.

import { existsSync, statSync } from "node:fs";
import type { Context } from "../../../define/context.js";
import { environmentError, type PlacedTool, type Runner, type RunnerCall } from "../../../define/environment.js";
import { messageOf, ToolbayError } from "../../../define/errors.js";
import type { RunnerFrame } from "../protocol/frames.js";
import { callFrame, prepareFrame, RemoteCall, refusalIn } from "../protocol/remote-call.js";
import type { ProcessSettings } from "../settings.js";
import type { Child, Program } from "./child.js";
import { Pool } from "./pool.js";

/** How long `ready()` gives a child to load a tool. */
const PREPARE_MS = 120_000;

export interface Installed extends Program {
  /** If this has gone, as when a cache is cleared, the package is installed again. */
  readonly path: string;
}

export interface Installer {
  /** The same for the tools that can share an installation. */
  keyOf(tool: PlacedTool): string;
  install(tool: PlacedTool, signal: AbortSignal): Promise<Installed>;
}

/** What an environment holds while at least one runtime uses it. */
interface Resources {
  readonly pool: Pool;
  readonly closing: AbortController;
  readonly installs: Map<string, Promise<Installed>>;
  readonly users: Set<Runner>;
}

export class ProcessHost {
  readonly #settings: ProcessSettings;
  readonly #installer: Installer;
  #resources: Resources | undefined;

  constructor(settings: ProcessSettings, installer: Installer) {
    this.#settings = settings;
    this.#installer = installer;
  }

  /** Tools and runtimes may share an environment. Its children end when the last of those that used it closes. */
  open(tool: PlacedTool): Runner {
    const runner: Runner = {
      run: (call, context) => {
        const remote = new RemoteCall(context);
        this.#call(this.#join(runner), tool, call, context, remote).catch((error: unknown) => remote.fail(error));
        return remote.handled;
      },
      ready: () => this.#prepare(this.#join(runner), tool),
      close: () => this.#leave(runner),
    };
    return runner;
  }

  #join(runner: Runner): Resources {
    this.#resources ??= {
      pool: new Pool(this.#settings),
      closing: new AbortController(),
      installs: new Map(),
      users: new Set(),
    };
    this.#resources.users.add(runner);
    return this.#resources;
  }

  async #leave(runner: Runner): Promise<void> {
    const resources = this.#resources;
    if (!resources?.users.delete(runner) || resources.users.size > 0) return;
    this.#resources = undefined;
    resources.closing.abort();
    await Promise.allSettled([resources.pool.close(), ...resources.installs.values()]);
  }

  async #call(
    resources: Resources,
    tool: PlacedTool,
    call: RunnerCall,
    context: Context,
    remote: RemoteCall,
  ): Promise<void> {
    const { signal } = context;
    const exitReason = await this.#withChild(resources, tool, signal, async (child) => {
      const exitReason = await child.request(callFrame(tool, call, context), signal, (frame) => {
        remote.receive(frame, (reply) => child.reply(reply));
        if (remote.hasEnded) resources.pool.expect(child);
      });
      return { exitReason, isAnswered: !remote.isUnanswered };
    });
    if (remote.isUnanswered) remote.fail(this.#startFailure(tool, exitReason));
    else remote.lose(`The process that ran "${tool.name}" ${exitReason ?? "gave no outcome"}.`);
    remote.end();
  }

  async #prepare(resources: Resources, tool: PlacedTool): Promise<void> {
    let answer: RunnerFrame | undefined;
    const exitReason = await this.#withChild(resources, tool, new AbortController().signal, async (child) => {
      const exitReason = await child.request(prepareFrame(tool), AbortSignal.timeout(PREPARE_MS), (frame) => {
        answer ??= frame;
      });
      return { exitReason, isAnswered: answer !== undefined };
    });
    const problem = answer ? refusalIn(answer) : this.#startFailure(tool, exitReason);
    if (problem) throw problem;
  }

  /** Gives how the child died, if it did. */
  async #withChild(
    resources: Resources,
    tool: PlacedTool,
    signal: AbortSignal,
    use: (child: Child) => Promise<{ exitReason: string | undefined; isAnswered: boolean }>,
  ): Promise<string | undefined> {
    this.#checkWorkspace();
    const program = await this.#installed(resources, tool);
    for (;;) {
      const child = await resources.pool.acquire(program, signal).catch((error: unknown) => {
        throw this.#startFailure(tool, `could not be started (${messageOf(error)})`);
      });
      if (!child) return "was not started, as the call or its runtime had ended";
      try {
        if (signal.aborted) return "was not asked, as the call had ended";
        const { exitReason, isAnswered } = await use(child);
        // A child answers before it starts a tool. One that had served before, and didn't, died while it was idle.
        if (isAnswered || exitReason === undefined || child.served === 0) return exitReason;
      } finally {
        resources.pool.release(child);
      }
    }
  }

  async #installed({ installs, closing }: Resources, tool: PlacedTool): Promise<Installed> {
    const key = this.#installer.keyOf(tool);
    const known = installs.get(key);
    if (known && existsSync((await known).path)) return known;
    const newer = installs.get(key);
    if (newer && newer !== known) return newer;
    const installing = this.#installer.install(tool, closing.signal).catch((error: unknown) => {
      // The next call tries again.
      installs.delete(key);
      if (error instanceof ToolbayError) throw error;
      const problem = `${tool.implementation?.package} can't be installed: ${messageOf(error)}`;
      throw environmentError("package_unavailable", problem, error);
    });
    installs.set(key, installing);
    return installing;
  }

  #checkWorkspace(): void {
    const { name, workspace } = this.#settings;
    try {
      if (statSync(workspace).isDirectory()) return;
    } catch {
      // The message below covers it.
    }
    throw environmentError("placement", `${name}: the workspace ${workspace} must be an existing folder.`);
  }

  #startFailure({ name }: PlacedTool, exitReason: string | undefined): ToolbayError {
    const message = `The process for "${name}" ${exitReason ?? "gave no answer"}, so the tool did not run.`;
    return environmentError("start_failed", message);
  }
}
