// A runtime's tools for a framework that speaks to the provider itself.

import { ToolbayError } from "../define/errors.js";
import { type Turn, wire } from "../native/index.js";
import { write } from "./bridge/call.js";
import { beginTurn } from "./bridge/turn.js";
import type { View } from "./bridge/view.js";
import type { FrameworkCall, FrameworkTools, PreparedCall } from "./internals.js";
import { checkCallOptions, identityJson } from "./options.js";
import type { CallResult } from "./types.js";

type Listed = FrameworkTools["tools"][number];

export function createFrameworkTools(view: View, provider = "openai-chat", strict = false): FrameworkTools {
  const { bridge, runtimeId } = view;
  const { native } = bridge;
  const [dialect, json] = native.providers.export(runtimeId, provider, strict);
  const exported: ({ function: Listed } | (Listed & { inputSchema: object }))[] = JSON.parse(json).tools;
  const turnOf = (calls: readonly FrameworkCall[]): Turn =>
    native.framework.makeTurn(dialect, wire(calls.map((call) => ({ ...write(call), turn: call.turn }))));
  const unused = new WeakSet<PreparedCall>();

  return {
    tools: exported.map((tool) => ("function" in tool ? tool.function : { ...tool, parameters: tool.inputSchema })),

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

    async runPrepared(prepared, { signal, locals, place }) {
      const checked = checkCallOptions({ signal, locals });
      if (!unused.delete(prepared)) throw new ToolbayError("conflict", "The call has been started already.");
      const task = view.task<CallResult>(checked);
      native.framework.beginRun(runtimeId, task.token, task.flags, JSON.stringify(prepared), place?.handle);
      return task.run();
    },
  };
}
