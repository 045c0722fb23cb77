// Asks the core how results are shown to a model, for callers that write the model's messages themselves.

import { native, wire } from "../native/index.js";
import { beginOperation } from "./bridge/operation.js";
import type { View } from "./bridge/view.js";
import { RUN_SCRIPT } from "./built-in-names.js";
import { checkCallOptions } from "./options.js";
import type { ProviderName } from "./provider-types.js";
import { isFinal } from "./status.js";
import type { CallOptions, CallResult } from "./types.js";

/** A media part, in base64. */
export interface MediaFile {
  readonly mediaType: string;
  readonly data: string;
}

/** See `Form` in `crates/toolbay/src/providers/answer.rs`. */
export type Form = "answer" | "answerWithId" | "repeatWithId" | "late";

export interface Results {
  /** A result's text, and the files that `provider` takes, or else that all do. It also marks the result as delivered. */
  present(
    result: CallResult,
    form: Form,
    to: { readonly provider?: ProviderName | undefined; readonly media?: boolean | undefined },
  ): { readonly text: string; readonly files: readonly MediaFile[]; readonly filesLabel: string };
  /** How many bytes each of a turn's results may take, once the turn has spent some of `results.turnBytes`. */
  allocate(sizes: readonly number[], spent: number): number[];
  /**
   * Stores a text for this identity's `read_result`, and gives a notice of it within `budget`: `NOTICE_BYTES` by default.
   * Without `trust`, the text is untrusted if it has the mark.
   */
  shrink(text: { content: string; trust?: CallResult["trust"]; budget?: number }, owner: CallOptions): Promise<string>;
}

/** See `Notices` in `crates/toolbay/src/results/no_value.rs`. */
export interface Notices {
  readonly isMarked: boolean;
  readonly isRepeat: boolean;
  readonly openCall: string | null;
  readonly repeatedCall: string | null;
  readonly lateResults: readonly string[];
}

/** The core's notices in a text from a history. */
export function noticesIn(text: string): Notices {
  return JSON.parse(native().results.recognize(text));
}

export function resultsOf(view: View): Results {
  const { bridge } = view;
  return {
    present(result, form, { provider, media = true }) {
      // A framework that paused for a call gives its result as an ordinary answer.
      if (form === "late" || result.decision || result.name === RUN_SCRIPT) markDelivered(view, [result]);
      const isPlain = form === "answer" || (form === "answerWithId" && isFinal(result.status) && !result.waitingFor);
      // Most results need no change, and are not worth copying to the core and back.
      if (isPlain && result.media.length === 0) return { text: result.content, files: [], filesLabel: "" };
      return JSON.parse(bridge.native.results.present(wire([wireResult(result), provider, form, media])));
    },
    allocate: (sizes, spent) => bridge.native.results.allocate(view.runtimeId, sizes, spent),
    async shrink({ content, trust, budget }, owner) {
      const { tenantId, userId, sessionId } = checkCallOptions(owner);
      const request = wire([content, trust, budget, { tenantId, userId, sessionId }]);
      return bridge.operate((token) => bridge.native.results.beginShrink(view.runtimeId, token, request));
    },
  };
}

/** The fields that the core needs to word a result. */
export function wireResult({ id, callId, name, status, content, trust, waitingFor, media = [] }: CallResult): object {
  const parts = media.map(({ type, bytes }) => ({ type, bytes: Buffer.from(bytes).toString("base64") }));
  return { id, callId, name, status, content, trust, waitingFor, media: parts };
}

/** Once the model has a gated call's result, an equal call is a new one. The next turn waits until that is stored. */
export function markDelivered(view: View, results: readonly CallResult[]): void {
  const gated = results.filter(({ decision, status, name }) =>
    decision ? !decision.standingId : status === "denied" || status === "cancelled" || name === RUN_SCRIPT,
  );
  if (gated.length === 0) return;
  const { bridge } = view;
  const operation = { method: "markDelivered", id: "", delivered: gated.map(({ id, status }) => [id, status]) };
  const marking = beginOperation(view, operation, undefined).run();
  const delivering = Promise.allSettled([bridge.delivering, marking]).then(() => {
    if (bridge.delivering === delivering) bridge.delivering = undefined;
  });
  bridge.delivering = delivering;
}
