// What `nodeEnv` and `pythonEnv` share: a package is installed once, and its calls go to a pool of children.

import { existsSync, statSync } from "node:fs";
import type { Context } from "../../../define/context.js";
import { environmentError, type PlacedTool, type Runner, type RunnerCall } from "../../../define/environment.js";
import { messageOf, ToolbayError } from "../../../define/errors.js";
import type { RunnerFrame } from "../protocol/frames.js";
import { callFrame, prepareFrame, Relay, refusalIn } from "../protocol/remote-call.js";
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

/** All that an environment has going while some runtime uses it. */
interface Tenure {
  readonly pool: Pool;
  readonly closing: AbortController;
  readonly installs: Map<string, Promise<Installed>>;
  readonly users: Set<Runner>;
}

export class ProcessHost {
  readonly #settings: ProcessSettings;
  readonly #installer: Installer;
  #tenure: Tenure | undefined;

  constructor(settings: ProcessSettings, installer: Installer) {
    this.#settings = settings;
    this.#installer = installer;
  }

  /** Tools and runtimes may share an environment. Its children end when the last of those that used it closes. */
  open(tool: PlacedTool): Runner {
    const runner: Runner = {
      run: (call, context) => {
        const relay = new Relay(context);
        this.#call(this.#join(runner), tool, call, context, relay).catch((error: unknown) => relay.fail(error));
        return relay.handled;
      },
      ready: () => this.#prepare(this.#join(runner), tool),
      close: () => this.#leave(runner),
    };
    return runner;
  }

  #join(runner: Runner): Tenure {
    this.#tenure ??= {
      pool: new Pool(this.#settings),
      closing: new AbortController(),
      installs: new Map(),
      users: new Set(),
    };
    this.#tenure.users.add(runner);
    return this.#tenure;
  }

  async #leave(runner: Runner): Promise<void> {
    const tenure = this.#tenure;
    if (!tenure?.users.delete(runner) || tenure.users.size > 0) return;
    this.#tenure = undefined;
    tenure.closing.abort();
    await Promise.allSettled([tenure.pool.close(), ...tenure.installs.values()]);
  }

  async #call(tenure: Tenure, tool: PlacedTool, call: RunnerCall, context: Context, relay: Relay): Promise<void> {
    const { signal } = context;
    const death = await this.#withChild(tenure, tool, signal, async (child) => {
      const death = await child.converse(callFrame(tool, call, context), signal, (frame) => {
        relay.receive(frame, (reply) => child.reply(reply));
        if (relay.hasEnded) tenure.pool.expect(child);
      });
      return { death, isAnswered: !relay.isUnanswered };
    });
    if (relay.isUnanswered) relay.fail(this.#unstarted(tool, death));
    else relay.lose(`The process that ran "${tool.name}" ${death ?? "gave no outcome"}.`);
    relay.end();
  }

  async #prepare(tenure: Tenure, tool: PlacedTool): Promise<void> {
    let answer: RunnerFrame | undefined;
    const death = await this.#withChild(tenure, tool, new AbortController().signal, async (child) => {
      const death = await child.converse(prepareFrame(tool), AbortSignal.timeout(PREPARE_MS), (frame) => {
        answer ??= frame;
      });
      return { death, isAnswered: answer !== undefined };
    });
    const problem = answer ? refusalIn(answer) : this.#unstarted(tool, death);
    if (problem) throw problem;
  }

  /** Gives how the child died, if it did. */
  async #withChild(
    tenure: Tenure,
    tool: PlacedTool,
    signal: AbortSignal,
    talk: (child: Child) => Promise<{ death: string | undefined; isAnswered: boolean }>,
  ): Promise<string | undefined> {
    this.#checkWorkspace();
    const program = await this.#installed(tenure, tool);
    for (;;) {
      const child = await tenure.pool.acquire(program, signal).catch((error: unknown) => {
        throw this.#unstarted(tool, `could not be started (${messageOf(error)})`);
      });
      if (!child) return "was not started, as the call or its runtime had ended";
      try {
        if (signal.aborted) return "was not asked, as the call had ended";
        const { death, isAnswered } = await talk(child);
        // A child answers before it starts a tool. One that had served before, and didn't, died while it was idle.
        if (isAnswered || death === undefined || child.served === 0) return death;
      } finally {
        tenure.pool.release(child);
      }
    }
  }

  async #installed({ installs, closing }: Tenure, tool: PlacedTool): Promise<Installed> {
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

  #unstarted({ name }: PlacedTool, death: string | undefined): ToolbayError {
    const message = `The process for "${name}" ${death ?? "gave no answer"}, so the tool did not run.`;
    return environmentError("start_failed", message);
  }
}
