// Keeps one runtime's list of tools in step with the servers', and keeps what the app has made of each tool.

import { branded, TOOL } from "../../define/brand.js";
import { messageOf } from "../../define/errors.js";
import { override } from "../../define/override.js";
import type { Tool, ToolSpec } from "../../define/types.js";
import { internalsOf } from "../../runtime/internals.js";
import type { Runtime } from "../../runtime/types.js";
import { warnOfTool } from "../remote/tools.js";

/** The tools on offer, by their names before any override. */
export type Offered = ReadonlyMap<string, Tool>;

/** A tool that has been offered, by its handler, which an override leaves as it is. */
export type Origins = WeakMap<object, { readonly key: string; readonly tool: Tool }>;

export const handlerOf = ({ work }: ToolSpec): object => ("handler" in work ? work.handler : work);

export class Follower {
  readonly #runtime: Runtime;
  readonly #origins: Origins;
  /** The definitions that have been put there or adopted. Any other is the app's doing. */
  readonly #seen = new WeakSet<object>();
  /** The tool that each key was last followed to, and the name that it has in the runtime, if it is there. */
  readonly #followed = new Map<string, { readonly tool: Tool; readonly name: string | undefined }>();
  /** What the app's own overrides made of a tool, to be done again to the next version of it. */
  readonly #governed = new Map<string, (tool: Tool) => Tool>();
  readonly #leftOut = new Set<string>();
  /** Whether the app has put a gate of its own on any tool. It has then had no say on a new one. */
  #hasOwnGates = false;

  /** `given` are the keys of the tools that the app has been given, and so may have chosen among. */
  constructor(runtime: Runtime, origins: Origins, given: ReadonlySet<string>) {
    this.#runtime = runtime;
    this.#origins = origins;
    this.#adoptAll();
    for (const key of given) if (!this.#followed.has(key)) this.#leftOut.add(key);
  }

  /** The app may override a tool at any time, with `tools.replace`. */
  #adoptAll(): void {
    for (const registered of internalsOf(this.#runtime).tools.definitions()) {
      const origin = this.#origins.get(handlerOf(registered));
      if (origin && !this.#seen.has(registered)) this.#adopt(origin.key, origin.tool, registered);
      this.#seen.add(registered);
    }
  }

  #adopt(key: string, tool: Tool, { name, description, overrides = [] }: ToolSpec): void {
    const added = overrides.slice(tool[TOOL].overrides?.length ?? 0);
    this.#hasOwnGates ||= added.some(({ needsApproval }) => needsApproval);
    this.#followed.set(key, { tool, name });
    this.#governed.set(key, (next) => {
      const own = next[TOOL];
      const shown = { name, description: description === tool.description ? next.description : description };
      const changed = { ...shown, ownName: own.ownName ?? own.name, overrides: [...(own.overrides ?? []), ...added] };
      return added.length === 0 ? next : branded(shown, TOOL, { ...own, ...changed });
    });
  }

  update(offered: Offered): void {
    this.#adoptAll();
    for (const [key, { name }] of this.#followed) {
      if (offered.has(key)) continue;
      if (name !== undefined) this.#runtime.tools.unregister(name);
      this.#followed.delete(key);
    }
    for (const [key, tool] of offered) {
      if (!this.#leftOut.has(key) && this.#followed.get(key)?.tool !== tool) this.#put(key, tool);
    }
  }

  #put(key: string, tool: Tool): void {
    const [{ tools }, earlier] = [this.#runtime, this.#followed.get(key)?.name];
    const govern = this.#governed.get(key);
    const isGated = !govern && (this.#hasOwnGates || this.#leftOut.size > 0);
    if (isGated)
      warnOfTool(key, "needs approval, since the app gates or leaves out other tools, and hasn't seen this one.");
    const made = govern?.(tool) ?? (isGated ? override(tool, { needsApproval: true }) : tool);
    try {
      this.#seen.add(made[TOOL]);
      // A new name is registered, so that it can't take the place of one of the app's own tools.
      if (earlier === made.name) tools.replace(made);
      else tools.register(made);
      this.#followed.set(key, { tool, name: made.name });
    } catch (error) {
      warnOfTool(key, `is left out. ${messageOf(error)}`);
      this.#followed.set(key, { tool, name: undefined });
    }
    if (earlier !== undefined && earlier !== this.#followed.get(key)?.name) tools.unregister(earlier);
  }
}
