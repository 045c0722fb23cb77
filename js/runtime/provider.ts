import { misuse, ToolbayError } from "../define/errors.js";
import { BOOLEAN, checkOptions, PASSED_ON } from "../define/option-rules.js";
import { wire } from "../native/index.js";
import { TooLarge } from "../values/budget.js";
import { boundedJson } from "../values/plain.js";
import { serialize } from "../values/serialize.js";
import type { Steps } from "./bridge/call.js";
import { fastFlag } from "./bridge/fast-path.js";
import { flagsOf } from "./bridge/task.js";
import { runLoneCall, runTurn } from "./bridge/turn.js";
import type { View } from "./bridge/view.js";
import { readCallOptions } from "./options.js";
import { fitHistory } from "./provider-media.js";
import type { ProviderName, ProviderOptions, ProviderShapes, ProviderWarning } from "./provider-types.js";
import { markDelivered, wireResult } from "./results.js";
import type { CallOptions, CallResult } from "./types.js";

/** A runtime's tools in one provider's dialect. */
export interface Provider<Name extends ProviderName = ProviderName, Result = CallResult> {
  /** The array for the request, with `read_result` last. */
  readonly tools: ProviderShapes[Name]["tool"][];
  /** What had to change for the provider to accept the tools. */
  readonly warnings: readonly ProviderWarning[];
  /**
   * Runs the calls of an assistant's turn, in order. `results` has one for each, in order; append `messages`. A call
   * that the provider reports as unfinished gets `invalid_input`, and one in a `namespace` or a toolset `unknown_tool`.
   * It runs nothing, and rejects with `invalid_argument`, for what isn't this provider's turn, a turn whose only calls
   * are in a shape that it doesn't read, and a repeated or empty call id. A Gemini call may have no id.
   */
  respond(
    turn: ProviderShapes[Name]["turn"],
    options?: CallOptions,
  ): Promise<{ messages: ProviderShapes[Name]["message"][]; results: Result[] }>;
  /** The messages that deliver results which came late, after an approval or from the background. */
  followUp(results: readonly CallResult[]): ProviderShapes[Name]["followUp"][];
  /** A history to send in one request: its oldest media gives way to a line, where the provider has no room for it. */
  fitMedia<Message>(history: readonly Message[]): Message[];
}

export function createProvider<Name extends ProviderName>(
  base: View,
  provider: Name,
  settings: ProviderOptions = {},
  steps?: Steps,
): Provider<Name> {
  checkOptions("provider", settings, { strict: BOOLEAN, skills: PASSED_ON });
  const { strict, skills } = settings;
  const view = base.with({ skills });
  const { native } = view.bridge;
  const dialect = native.providers.dialect(view.runtimeId, String(provider), strict === true);

  function begin(json: string, options: CallOptions, offered: View): ReturnType<Provider<Name>["respond"]> {
    const { tenantId, userId, sessionId, runId } = options;
    const { bridge } = view;
    const token = bridge.nextToken();
    const flags = flagsOf(options) | (steps || bridge.findTelemetry()?.trace ? 0 : fastFlag(offered, options));
    const listed = native.providers.respond(
      offered.runtimeId,
      bridge.headerBuffer,
      token,
      dialect,
      json,
      flags,
      tenantId,
      userId,
      sessionId,
      runId,
      steps?.handle,
    );
    const annotations = bridge.plainAnnotations;
    if (annotations !== undefined) return runLoneCall(offered, options, token, listed, annotations);
    return runTurn<ProviderShapes[Name]["message"]>(offered, options, token, listed).answered;
  }

  return {
    tools: JSON.parse(native.providers.toolsJson(dialect)),
    warnings: JSON.parse(native.providers.warningsJson(dialect)),

    // Not an async function, whose extra promises show in the benchmark.
    respond(turn, given) {
      try {
        const checked = readCallOptions("respond", given);
        const options = steps?.complete(checked) ?? checked;
        const json = turnJson(turn);
        const offered = view.with(given);
        return view.bridge.delivering?.then(() => begin(json, options, offered)) ?? begin(json, options, offered);
      } catch (error) {
        return Promise.reject(error);
      }
    },

    followUp(results) {
      if (!Array.isArray(results)) throw misuse("followUp takes an array of results.");
      const late = (results as readonly CallResult[]).map((result) => ({
        ...wireResult(result),
        // Only MCP is given a value, as structured content.
        value: provider === "mcp" && !result.artifact ? serialize(result.value).json : undefined,
      }));
      const messages = JSON.parse(native.providers.followUp(dialect, wire(late)));
      markDelivered(view, results);
      return messages;
    },

    fitMedia(history) {
      if (!Array.isArray(history)) throw misuse("fitMedia takes an array of the provider's messages.");
      return fitHistory(history, provider);
    },
  };
}

function turnJson(turn: unknown): string {
  try {
    return boundedJson(turn) ?? "null";
  } catch (cause) {
    if (cause instanceof TooLarge)
      throw new ToolbayError(cause.code, "The turn is too large: over limits.argumentBytes.");
    throw new ToolbayError("invalid_argument", "respond takes the assistant's turn, which must be JSON.", { cause });
  }
}
