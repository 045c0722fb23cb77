// A runtime's tools for a framework that speaks to the provider itself.

import { ToolbayError } from "../define/errors.js";
import { type Dialect, type Turn, wire } from "../native/index.js";
import { write } from "./bridge/call.js";
import { beginTurn } from "./bridge/turn.js";
import type { View } from "./bridge/view.js";
import type { FrameworkCall, FrameworkTools, PreparedCall } from "./internals.js";
import { checkCallOptions, identityJson } from "./options.js";
import type { ModelProvider } from "./provider-types.js";
import type { CallResult } from "./types.js";

type Listed = FrameworkTools["tools"][number];

type Definition = { function: Listed } | (Listed & { inputSchema: object });

const listed = (tool: Definition): Listed =>
  "function" in tool ? tool.function : { ...tool, parameters: tool.inputSchema };

/** For a name from a history. */
export function isModelProvider(name: unknown): name is ModelProvider {
  return ["openai-chat", "openai-responses", "anthropic", "gemini"].includes(name as string);
}

export function createFrameworkTools(view: View, provider = "openai-chat", strict = false): FrameworkTools {
  const { bridge, runtimeId } = view;
  const { native } = bridge;
  const [dialect, json] = native.providers.export(runtimeId, provider, strict);
  const usual = { dialect, tools: (JSON.parse(json).tools as Definition[]).map(listed) };
  const others = new Map<ModelProvider, { dialect: Dialect; tools: Listed[] }>();
  const unused = new WeakSet<PreparedCall>();

  function exportFor(provider: ModelProvider | undefined): typeof usual {
    // OpenAI's two APIs take the same schemas.
    if (provider === undefined || provider.startsWith("openai")) return usual;
    if (!others.has(provider)) {
      const [dialect, tools] = native.framework.withSchemasFor(usual.dialect, provider, strict);
      others.set(provider, { dialect, tools: JSON.parse(tools).map(listed) });
    }
    return others.get(provider) ?? usual;
  }

  function turnOf(calls: readonly FrameworkCall[]): Turn {
    const written = wire(calls.map((call) => ({ ...write(call), turn: call.turn })));
    return native.framework.makeTurn(exportFor(calls[0]?.provider).dialect, written);
  }

  return {
    tools: usual.tools,

    toolsFor: (provider) => exportFor(provider).tools,

    repairName: (sent) => native.framework.repairedName(runtimeId, dialect, sent) ?? sent,

    runTurn(calls, options) {
      const { ids, answered } = beginTurn(view, [turnOf(calls), calls.length], checkCallOptions(options));
      return { ids, results: answered.then(({ results }) => results) };
    },

    async prepare(call, given, place) {
      const options = checkCallOptions(given);
      const turn = turnOf([call]);
      if (bridge.delivering) await bridge.delivering;
      const task = view.task<{ prepared: PreparedCall } | (CallResult & { repeatNotice?: string })>(options);
      native.framework.beginPrepare(runtimeId, turn, task.token, task.flags, identityJson(options), place?.handle);
      const outcome = await task.run();
      if ("prepared" in outcome) {
        unused.add(outcome.prepared);
        return outcome;
      }
      const { repeatNotice, ...result } = outcome;
      return { result, ...(repeatNotice && { repeatNotice }) };
    },

    async runPrepared(prepared, { signal, locals, onToolCall, place }) {
      const checked = checkCallOptions({ signal, locals, onToolCall });
      if (!unused.delete(prepared)) throw new ToolbayError("conflict", "The call has been started already.");
      const task = view.task<CallResult>(checked);
      native.framework.beginRun(runtimeId, task.token, task.flags, JSON.stringify(prepared), place?.handle);
      return task.run();
    },
  };
}
