// A runtime's tools for a framework that speaks to the provider itself.

import { ToolbayError } from "../define/errors.js";
import { type Dialect, wire } from "../native/index.js";
import { write } from "./bridge/call.js";
import { flagsOf } from "./bridge/task.js";
import { runTurn } from "./bridge/turn.js";
import type { View } from "./bridge/view.js";
import type { FrameworkCall, FrameworkTools, PreparedCall } from "./internals.js";
import { checkCallOptions, identityJson } from "./options.js";
import type { ModelProvider } from "./provider-types.js";
import type { CallResult } from "./types.js";

type Listed = FrameworkTools["tools"][number];

type Definition = { function: Listed } | (Listed & { inputSchema: object });

const listed = (tool: Definition): Listed =>
  "function" in tool ? tool.function : { ...tool, parameters: tool.inputSchema };

const written = (call: FrameworkCall): object => ({ ...write(call), turn: call.turn });

/** For a name from a history. */
export function isModelProvider(name: unknown): name is ModelProvider {
  return ["openai-chat", "openai-responses", "anthropic", "gemini"].includes(name as string);
}

export function createFrameworkTools(view: View, provider = "openai-chat", strict = false): FrameworkTools {
  const { bridge, runtimeId } = view;
  const { native } = bridge;
  const dialect = native.providers.dialect(runtimeId, provider, strict);
  const dialects = new Map<ModelProvider, Dialect>();
  /** Each is read when it is first wanted: most callers want one provider's, and some none. */
  const lists = new Map<Dialect, Listed[]>();
  const unused = new WeakSet<PreparedCall>();

  function dialectFor(provider: ModelProvider | undefined): Dialect {
    // OpenAI's two APIs take the same schemas.
    if (provider === undefined || provider.startsWith("openai")) return dialect;
    const found = dialects.get(provider) ?? native.framework.withSchemasFor(dialect, provider, strict);
    dialects.set(provider, found);
    return found;
  }

  function toolsOf(dialect: Dialect): Listed[] {
    const found = lists.get(dialect) ?? (JSON.parse(native.providers.toolsJson(dialect)) as Definition[]).map(listed);
    lists.set(dialect, found);
    return found;
  }

  return {
    get tools() {
      return toolsOf(dialect);
    },

    toolsFor: (provider) => toolsOf(dialectFor(provider)),

    repairName: (sent) => native.framework.repairedName(runtimeId, dialect, sent) ?? sent,

    isTrusted: (name) => native.framework.isTrusted(runtimeId, dialect, name),

    runTurn(calls, given) {
      const options = checkCallOptions(given);
      const [dialect, json] = [dialectFor(calls[0]?.provider), wire(calls.map(written))];
      const token = bridge.nextToken();
      const listed = native.framework.beginTurn(
        runtimeId,
        token,
        dialect,
        json,
        flagsOf(options),
        identityJson(options),
      );
      const { ids, answered } = runTurn(view, options, token, listed);
      return { ids, results: answered.then(({ results }) => results) };
    },

    async prepare(call, given, place) {
      const options = checkCallOptions(given);
      const [dialect, json] = [dialectFor(call.provider), wire(written(call))];
      if (bridge.delivering) await bridge.delivering;
      const task = view.task<{ prepared: PreparedCall } | (CallResult & { repeatNotice?: string })>(options);
      native.framework.beginPrepare(
        runtimeId,
        task.token,
        dialect,
        json,
        task.flags,
        identityJson(options),
        place?.handle,
      );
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
