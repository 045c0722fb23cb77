import type { ContextBrick } from "../define/brick.js";
import { badDefinition, misuse, ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import type { Schema } from "../define/infer.js";
import { checkOptions, passedOn } from "../define/option-rules.js";
import type { Tool } from "../define/types.js";
import { createRuntime } from "../environments/create-runtime.js";
import { internalsOf } from "../runtime/internals.js";
import type { CallOptions, ResumeOptions, Runtime, ToolEntry } from "../runtime/types.js";
import { newId } from "../shared/ids.js";
import type { Agent } from "./agent.js";
import { agentInternalsOf, NESTING, type Nesting } from "./internals.js";
import { ASK_OPTIONS, RESUME_OPTIONS, RUN_OPTIONS } from "./options.js";
import { keepModelForParked } from "./parked-models.js";
import { attach, callProgram, type Program, programTool, valueOrThrow } from "./program.js";
import { distrustCallers, onBehalf, runningFrames } from "./running-tools.js";
import { streamOf } from "./stream.js";
import { distrust, inheritFromUser, shareWithUser } from "./trust.js";
import type { AskOptions } from "./types.js";

export interface BrickOptions {
  readonly name?: string | undefined;
  /** What `brick.ai` asks. */
  readonly intelligence?: Agent | undefined;
  /** The runtime whose hooks, limits and store `brick.run` uses. By default the intelligence's, or else one in memory. */
  readonly runtime?: Runtime<unknown> | undefined;
}

/** A brick's tools by name, which its structure reads too. */
interface BrickTools {
  readonly programs: Map<string, Tool>;
  readonly attached: Map<string, Tool>;
}

const BRICK_OPTIONS = passedOn("name", "intelligence", "runtime");
const structures = new WeakMap<Brick, Structure>();
const brickTools = new WeakMap<Brick, BrickTools>();

/** Programs, tools and a model that belong together. */
export class Brick implements ContextBrick {
  readonly name: string;
  /**
   * Its intelligence, which is offered the attached tools and the brick's or structure's programs, except those
   * running. Other runs at the same time don't affect that. A tool can be the brick's or its agent's, but not both.
   */
  readonly ai: Pick<Agent, "ask" | "stream" | "resume">;
  readonly #intelligence: Agent | undefined;
  readonly #programs = new Map<string, Tool>();
  readonly #attached = new Map<string, Tool>();
  /** The tools given to `use`, so that giving one again does nothing. */
  readonly #used = new Set<ToolEntry>();
  #runtime: Runtime | undefined;
  /** The runtime with the programs, so that their schemas are compiled once. */
  #view: Runtime | undefined;

  constructor(options: BrickOptions = {}) {
    const refuse = (problem: string): ToolbayError => new ToolbayError("invalid_definition", `Brick: ${problem}`);
    if (!isObject(options as unknown)) throw refuse("pass an object, as in { name, intelligence }.");
    // A subclass may pass its own options on.
    if (new.target === Brick) checkOptions("Brick", options, BRICK_OPTIONS, "invalid_definition");
    const { name = "brick", intelligence, runtime } = options;
    if (typeof name !== "string") throw refuse("name must be a string.");
    if (intelligence !== undefined && !agentInternalsOf(intelligence)) throw refuse("intelligence must be an Agent.");
    if (runtime !== undefined && !internalsOf(runtime)) throw refuse("runtime must be the result of createRuntime.");
    this.name = name;
    this.#intelligence = intelligence;
    this.#runtime = (runtime as Runtime | undefined) ?? intelligence?.runtime;
    brickTools.set(this, { programs: this.#programs, attached: this.#attached });
    this.ai = {
      ask: async (prompt, options = {}) => this.#withNesting(options, (agent, options) => agent.ask(prompt, options)),
      stream: (prompt, options = {}) => {
        try {
          return this.#withNesting(options, (agent, options) => agent.stream(prompt, options));
        } catch (refusal) {
          return streamOf(undefined, () => Promise.reject(refusal));
        }
      },
      resume: async (state, options = {}) => {
        checkOptions("resume", options, RESUME_OPTIONS);
        return this.#agent().resume(state, { ...options, tools: [...this.#offeredTools(), ...(options.tools ?? [])] });
      },
    };
  }

  /** Where its programs run, and where one that needs approval waits. */
  get runtime(): Runtime {
    this.#runtime ??= createRuntime();
    return this.#runtime;
  }

  get structure(): Structure | undefined {
    return structures.get(this);
  }

  /** Adds a program. A bad definition or a taken name throws. */
  program<const Input extends Schema | undefined = undefined>(program: Program<this, Input>): this {
    const tool = programTool(this, program as never);
    const bricks = this.structure?.bricks ?? [this];
    refuseTaken([tool], bricks, bricks);
    this.#programs.set(tool.name, tool);
    this.#view = undefined;
    return this;
  }

  /**
   * Attaches tools for its model. Their context has this as `brick`. They stay with this brick, and can't share a name
   * with a program.
   */
  use(tools: readonly ToolEntry[]): this {
    if (!Array.isArray(tools)) throw new ToolbayError("invalid_definition", "use takes an array of tools.");
    const added = new Map(tools.filter((tool) => !this.#used.has(tool)).map((tool) => [tool, attach(this, tool)]));
    refuseTaken([...added.values()], this.structure?.bricks ?? [this], [this]);
    for (const [entry, tool] of added) {
      this.#used.add(entry);
      this.#attached.set(tool.name, tool);
    }
    return this;
  }

  /** Its programs, as tools for any runtime. */
  tools(): Tool[] {
    return [...this.#programs.values()];
  }

  /**
   * Validates the input, runs the actions in order and gives the last one's result. It throws what an action throws. A
   * refusal, denial, timeout or cancellation is a `ToolbayError` with that code, and no further action starts. Programs
   * may run each other 1,000 deep. If the runtime has no model, `ctx.model` uses that of the intelligence.
   */
  async run<Value = unknown>(name: string, input?: unknown, options: CallOptions = {}): Promise<Value> {
    checkOptions("run", options, RUN_OPTIONS);
    if (typeof name !== "string") throw misuse("run takes the name of a program.");
    const program = this.#programs.get(name);
    if (!program) {
      const known = `Its programs are: ${[...this.#programs.keys()].join(", ") || "none"}.`;
      throw new ToolbayError("unknown_tool", `Brick "${this.name}" has no program ${JSON.stringify(name)}. ${known}`);
    }
    const [view, frames] = [this.#withPrograms(), runningFrames()];
    const outer = frames.at(-1);
    // A program that another runs is part of that one's run, and shares its trust.
    const runId = options.runId ?? outer?.context.runId ?? newId("run");
    return onBehalf({ ...options, runId }, async (caller) => {
      if (outer?.trust === "untrusted") await distrust(view, caller);
      const isUnlinked = !outer && (options.sessionId ?? options.runId) === undefined;
      if (isUnlinked) await inheritFromUser(view, caller);
      const result = await callProgram(view, program, input, caller);
      if (isUnlinked && result.trust === "untrusted") await shareWithUser(view, caller);
      if (result.trust === "untrusted") await distrustCallers(frames);
      const { generate } = internalsOf(view).model;
      if (generate) keepModelForParked(this.runtime, generate, [result]);
      return valueOrThrow(result) as Value;
    });
  }

  /** Runs a program that was parked and has been approved, in any process that has the store. It settles as `run` does. */
  async resume<Value = unknown>(id: string, options?: ResumeOptions): Promise<Value> {
    return valueOrThrow(await this.#withPrograms().resume(id, options)) as Value;
  }

  #withPrograms(): Runtime {
    const { view, model } = internalsOf(this.runtime);
    const generate = model.generate ?? agentInternalsOf(this.#intelligence)?.generate;
    this.#view ??= view({ tools: this.tools(), generate });
    return this.#view;
  }

  #agent(): Agent {
    if (this.#intelligence) return this.#intelligence;
    const advice = "Give it one, as in new Brick({ intelligence: new Agent({ model }) }).";
    throw new ToolbayError("unsupported", `Brick "${this.name}" has no intelligence. ${advice}`);
  }

  #offeredTools(): Tool[] {
    return [...attachedOf(this), ...(this.structure ?? this).tools()];
  }

  #withNesting<T>(options: AskOptions, ask: (agent: Agent, options: AskOptions) => T): T {
    const agent = this.#agent();
    checkOptions("ask", options, ASK_OPTIONS);
    const frames = runningFrames();
    const running = frames.map(({ name }) => name);
    const tools = [...this.#offeredTools().filter(({ name }) => !running.includes(name)), ...(options.tools ?? [])];
    const nesting: Nesting = {
      running,
      trust: frames.at(-1)?.trust ?? "trusted",
      async onUntrusted() {
        await distrustCallers(frames);
        const context = frames.at(-1)?.context;
        if (context) await distrust(agent.runtime, context);
      },
    };
    return onBehalf({ ...options, tools, [NESTING]: nesting }, (options) => ask(agent, options));
  }
}

/** A group of bricks, in which each one's programs are tools for every other's model. */
export class Structure {
  readonly name: string;
  readonly #bricks = new Set<Brick>();

  constructor(options: { readonly name?: string | undefined; readonly bricks?: readonly Brick[] | undefined } = {}) {
    const usage = "Structure: pass an object, as in { name, bricks: [brick] }.";
    if (!isObject(options as unknown)) throw new ToolbayError("invalid_definition", usage);
    if (new.target === Structure) checkOptions("Structure", options, passedOn("name", "bricks"), "invalid_definition");
    const { name = "structure", bricks = [] } = options;
    if (typeof name !== "string" || !Array.isArray(bricks)) throw new ToolbayError("invalid_definition", usage);
    this.name = name;
    this.add(...bricks);
  }

  get bricks(): Brick[] {
    return [...this.#bricks];
  }

  /** A brick is in one structure at most, and no two of a structure's programs have one name. */
  add(...bricks: readonly Brick[]): this {
    for (const brick of bricks) {
      if (!brickTools.has(brick)) throw new ToolbayError("invalid_definition", "Structure: add takes bricks.");
      if (brick.structure === this) continue;
      if (brick.structure) {
        const problem = `Brick "${brick.name}" is in structure "${brick.structure.name}". Remove it from there first.`;
        throw new ToolbayError("invalid_definition", problem);
      }
      refuseTaken(brick.tools(), this.bricks, this.bricks);
      refuseTaken(attachedOf(brick), this.bricks, []);
      this.#bricks.add(brick);
      structures.set(brick, this);
    }
    return this;
  }

  remove(brick: Brick): this {
    if (!brickTools.has(brick)) throw misuse("Structure: remove takes a brick.");
    if (this.#bricks.delete(brick)) structures.delete(brick);
    return this;
  }

  /** The programs of all its bricks, as tools for any runtime. */
  tools(): Tool[] {
    return this.bricks.flatMap((brick) => brick.tools());
  }
}

function attachedOf(brick: Brick): Tool[] {
  return [...(brickTools.get(brick)?.attached.values() ?? [])];
}

/** Refuses a tool with the name of another that the same model would be offered. */
function refuseTaken(tools: readonly Tool[], programsOf: readonly Brick[], toolsOf: readonly Brick[]): void {
  const names = new Set<string>();
  for (const { name } of tools) {
    const brick =
      toolsOf.find((brick) => brickTools.get(brick)?.attached.has(name)) ??
      programsOf.find((brick) => brickTools.get(brick)?.programs.has(name));
    const owner = brick ? `brick "${brick.name}"` : names.has(name) && "another tool";
    if (owner) throw badDefinition(name, "name", `duplicate name: ${owner} already has it.`);
    names.add(name);
  }
}
