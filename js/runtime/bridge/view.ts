// A runtime's tools, or those of one view of it. See `crates/toolbay/src/tools/view.rs`.

import { misuse, ToolbayError } from "../../define/errors.js";
import { skillNames } from "../../define/skill.js";
import type { RuntimeId } from "../../native/index.js";
import type { Generate, Guidance, ViewOptions } from "../internals.js";
import { register } from "../register.js";
import type { CallOptions } from "../types.js";
import type { Bridge, Registered } from "./bridge.js";
import { Task } from "./task.js";
import { Trace } from "./trace.js";

export class View {
  readonly bridge: Bridge;
  readonly runtimeId: RuntimeId;
  /** Keeps the native view alive. */
  readonly owner: object;
  readonly parent: View | undefined;
  readonly guidance: Guidance = {};
  readonly generate: Generate | undefined;
  /** Its own tools, by name. */
  readonly tools: Map<string, Registered>;
  /** What each tool or factory that it was given is registered as. */
  readonly #given = new WeakMap<object, Registered>();

  constructor(bridge: Bridge, parent?: View, { tools = [], skills, generate }: ViewOptions = {}) {
    if (!Array.isArray(tools)) throw new ToolbayError("invalid_definition", "tools must be an array.");
    this.bridge = bridge;
    this.parent = parent;
    this.generate = generate ?? parent?.generate ?? bridge.hooks.generate;
    this.tools = parent ? new Map() : bridge.tools;
    if (!parent) {
      this.runtimeId = bridge.runtimeId;
      this.owner = bridge.owner;
      return;
    }
    const inherited = tools.flatMap((tool) => parent.#nameOf(tool) ?? []);
    const active = skillNames(skills) ?? [];
    const [runtimeId, owner, guidance] = bridge.native.engine.view(parent.runtimeId, active, inherited);
    this.runtimeId = runtimeId;
    this.owner = owner;
    this.guidance = JSON.parse(guidance) as Guidance;
    for (const tool of tools) if (this.#nameOf(tool) === undefined) this.register(tool);
  }

  #nameOf(entry: object): string | undefined {
    const tool = this.#given.get(entry);
    if (tool && this.tools.get(tool.name) === tool) return tool.name;
    return this.parent ? this.parent.#nameOf(entry) : undefined;
  }

  register(entry: object, replace = false): void {
    const tool = register(this, entry, replace);
    this.tools.set(tool.name, tool);
    this.#given.set(entry, tool);
    this.#announceChange();
  }

  unregister(name: string): boolean {
    if (typeof name !== "string") throw misuse("tools.unregister takes a tool's name.");
    if (!this.bridge.native.tools.unregister(this.runtimeId, name)) return false;
    this.tools.delete(name);
    this.#announceChange();
    return true;
  }

  #announceChange(): void {
    if (!this.parent) for (const watcher of this.bridge.toolWatchers) watcher();
  }

  /** Itself, or a view of it with the skills that some options name. */
  with(options: Pick<CallOptions, "skills"> | undefined): View {
    return options?.skills === undefined ? this : new View(this.bridge, this, { skills: options.skills });
  }

  /** A task that may run one of its tools. */
  task<Answer>(options: CallOptions, token?: number): Task<Answer> {
    const task = new Task<Answer>(this.bridge, options, token);
    task.generate = this.generate;
    task.trace = this.#trace(options);
    return task;
  }

  /** Begins tracing a call, if the app has a tracer. */
  #trace(options: CallOptions): Trace | undefined {
    const api = this.bridge.findTelemetry();
    if (!api?.trace) return undefined;
    const { telemetry } = this.bridge.hooks;
    return new Trace(api, !!telemetry && telemetry.recordContent === true, options);
  }

  /** Readies what its tools have to load, install or connect to. */
  async readyTools(): Promise<void> {
    const own = [...this.tools.values()].map((tool) => tool.lifecycle?.ready());
    await Promise.all([...own, this.parent?.readyTools()]);
  }
}
