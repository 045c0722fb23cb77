// Swaps a request's schemas for those of its model's provider, and remembers which one each call was written for.
// The SDK shows a tool neither its model nor its call's metadata, so the call is known again by what it holds.

import type { FrameworkCall } from "../../runtime/internals.js";
import type { ModelProvider } from "../../runtime/provider-types.js";
import { BoundedMap } from "../../shared/bounded-map.js";
import type { Adapter } from "../adapter.js";
import { fromText } from "../arguments.js";
import { fingerprint } from "../pauses.js";

/** Far more than are between their model and their tool at once. A call that pauses is known by its history. */
const REMEMBERED_CALLS = 10_000;

/** A tool as the SDK hands it to a provider. */
export interface SentTool {
  readonly name: string;
  readonly inputSchema?: object;
  readonly strict?: boolean | undefined;
  readonly providerOptions?: { readonly openai?: { readonly namespace?: { readonly name?: string } } };
}

type Source = Pick<Adapter<[]>, "tools" | "toolsThatDiffer">;

export class SentSchemas {
  readonly #adapter: Source;
  readonly #usual: ReadonlySet<unknown>;
  readonly #providers = new BoundedMap<string, ModelProvider>(REMEMBERED_CALLS);

  constructor(adapter: Source) {
    this.#adapter = adapter;
    this.#usual = new Set(adapter.tools.map(({ parameters }) => parameters));
  }

  /** A request's tools for this provider. `note` is told of each call, and gives what its history must keep. */
  choose(given: readonly SentTool[] | undefined, provider: ModelProvider | undefined) {
    const differing = this.#adapter.toolsThatDiffer(provider);
    const swapped = new Set<string>();
    const tools = given?.map((tool): SentTool => {
      const own = differing.get(tool.name);
      // The app may have given a tool of its own this name, or changed the schema.
      if (!own || !this.#usual.has(tool.inputSchema)) return tool;
      swapped.add(tool.name);
      return { ...tool, inputSchema: own.parameters, strict: own.strict };
    });
    const note = (name: string, callId: string, text: string): { provider?: ModelProvider } => {
      const key = (): string => fingerprint({ name, callId, arguments: fromText(text.trim() || "{}") });
      if (provider && swapped.has(name)) {
        this.#providers.touch(key(), provider);
        return { provider };
      }
      if (this.#providers.size > 0) this.#providers.delete(key());
      return {};
    };
    return { tools, note };
  }

  providerOf(call: FrameworkCall): ModelProvider | undefined {
    return this.#providers.size > 0 ? this.#providers.get(fingerprint(call)) : undefined;
  }
}
