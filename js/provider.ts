import type { Bridge } from "./bridge/bridge.js";
import { attempt, wire } from "./bridge/native.js";
import { Task } from "./bridge/task.js";
import { ToolbayError } from "./define/errors.js";
import { checkCallOptions, identityJson } from "./options.js";
import type { ProviderName, ProviderShapes, ProviderWarning } from "./provider-types.js";
import type { CallOptions, CallResult } from "./runtime-types.js";

/** A runtime's tools in one provider's dialect. */
export interface Provider<Name extends ProviderName = ProviderName, Result = CallResult> {
  /** The array for the request, with `read_result` last. */
  readonly tools: ProviderShapes[Name]["tool"][];
  /** What had to change for the provider to accept the tools. */
  readonly warnings: readonly ProviderWarning[];
  /** Runs the calls of an assistant's turn concurrently. `results` has one for each, in order; append `messages`. */
  respond(
    turn: ProviderShapes[Name]["turn"],
    options?: CallOptions,
  ): Promise<{ messages: ProviderShapes[Name]["message"][]; results: Result[] }>;
  /** The messages that deliver results which came late, after an approval or from the background. */
  followUp(results: readonly CallResult[]): ProviderShapes[Name]["followUp"][];
}

export function createProvider<Name extends ProviderName>(bridge: Bridge, name: Name, strict: boolean): Provider<Name> {
  const { native, host } = bridge;
  const dialect = attempt(() => native.createDialect(host, String(name), strict));
  const { tools, warnings } = JSON.parse(native.dialectExports(dialect)) as Provider<Name>;
  return {
    tools,
    warnings,

    async respond(turn, given) {
      const options = checkCallOptions(given);
      const read = attempt(() => native.readTurn(dialect, turnJson(turn)));
      const calls = Array.from({ length: native.turnLength(read) }, () => new Task<CallResult>(bridge, options));
      const whole = new Task<ProviderShapes[Name]["message"][]>(bridge);
      const tokens = calls.map((call) => call.token);
      native.beginTurn(host, read, whole.token, tokens, calls[0]?.extras ?? 0, identityJson(options));
      for (const call of calls) {
        call.watchSignal();
        call.keepScope();
      }
      const [messages, results] = await Promise.all([whole.go(), Promise.all(calls.map((call) => call.answer))]);
      return { messages, results };
    },

    followUp(results) {
      if (!Array.isArray(results)) throw new ToolbayError("invalid_argument", "followUp takes an array of results.");
      const late = (results as readonly CallResult[]).map(
        ({ id, callId, name, status, content, trust, media = [] }) => {
          const parts = media.map(({ type, bytes }) => ({ type, bytes: Buffer.from(bytes).toString("base64") }));
          return { id, callId, name, status, content, trust, media: parts };
        },
      );
      return JSON.parse(attempt(() => native.followUp(dialect, wire(late))));
    },
  };
}

function turnJson(turn: unknown): string {
  try {
    return JSON.stringify(turn) ?? "null";
  } catch (cause) {
    throw new ToolbayError("invalid_argument", "respond takes the assistant's turn, which must be JSON.", { cause });
  }
}
