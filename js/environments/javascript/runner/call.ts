// One call in the guest: the library validates the arguments, the handler runs, and the library parses its value.

import type { Context, Outcome, Wording } from "../../../define/context.js";
import { contentOf } from "../../../define/context-options.js";
import { messageOf, ToolbayError } from "../../../define/errors.js";
import type { Handler } from "../../../define/types.js";
import type { Report } from "../../../native/index.js";
import type { Caller } from "../../../native/messages.js";
import {
  asEnvelope,
  reportIssues,
  reportNotes,
  reportOutcome,
  reportThrown,
  reportValue,
  whenSettled,
} from "../../../runtime/bridge/report.js";
import { deferred } from "../../../shared/deferred.js";
import { readSource } from "../../../values/sources.js";
import { sourceKind } from "../../../values/unread.js";
import { PartialResults } from "../../remote/partial-results.js";
import { GuestContext, recorded } from "./context.js";
import { engine } from "./engine.js";
import { isExhaustion, located } from "./errors.js";
import { GUEST, reportText } from "./report.js";
import type { ExportedTool } from "./tools.js";

export class Call {
  readonly #tool: ExportedTool;
  readonly #caller: Caller;
  readonly #deadlineAtMs: number;
  /** Resolves to the sequence number of the call's end. */
  readonly #ended = deferred<number | null>();
  #context: GuestContext | undefined;
  #isDecided = false;

  constructor(tool: ExportedTool, caller: Caller, deadlineAtMs: number) {
    this.#tool = tool;
    this.#caller = caller;
    this.#deadlineAtMs = deadlineAtMs;
  }

  /** The result goes through `finish`, so what this resolves to is only a placeholder. */
  async run(given: unknown, options: object): Promise<string> {
    try {
      const verdict = (await this.#tool.validateInput?.(given)) ?? { value: given };
      if (verdict.issues) this.#end(reportIssues(verdict.issues));
      else await this.#handle(verdict.value, this.#tool.parseOptions(options));
    } catch (thrown) {
      if (!this.#isDecided) this.#threw(thrown);
    }
    await this.#ended.promise;
    return "null";
  }

  async #handle(input: unknown, options: object): Promise<void> {
    const { kind, handler } = this.#tool.definition.work as { kind: "run" | "execute"; handler: Handler };
    const finish: Context["finish"] = (value, wording) => this.#finish(value, wording);
    this.#context = new GuestContext(this.#caller, options, this.#deadlineAtMs, finish);
    const partials = new PartialResults(this.#context, this.#tool.validateOutput);
    const { context } = partials;
    let value: unknown;
    try {
      value = await handler(input, context);
    } finally {
      await partials.sent();
    }
    if (this.#isDecided) return;

    const source = sourceKind(value);
    const read = source && (await readSource(value, context, GUEST.limits.resultBytes));
    if (kind === "execute" || source === "generator" || (read && read.status !== "ok")) {
      // The envelope keeps what `execute` returns from being read as one.
      return void context.finish(read ?? { status: "ok", value });
    }
    const shown = await partials.returned(read ?? value);
    recorded(() =>
      engine.host.returned(shown === undefined ? undefined : reportText(reportOutcome(GUEST, shown).report)),
    );
  }

  #finish(given: unknown, wording: Wording | undefined): Promise<number | null> {
    const content = contentOf("finish", wording);
    if (this.#isDecided) return Promise.resolve(null);
    this.#isDecided = true;
    const outcome = (asEnvelope(given) ?? { status: "ok", value: given }) as Outcome;
    const value = outcome.status === "ok" ? outcome.value : undefined;
    const unobserved = outcome.status === "ok" && GuestContext.unobserved(this.#context as GuestContext);
    if (unobserved) this.#end(reportThrown(GUEST, unobserved, "reported"));
    else if (given === undefined) this.#end(reportNotes({ is: "nothing", content }));
    else if (sourceKind(value) !== "body") this.#conclude(outcome, content);
    else {
      readSource(value, this.#context as GuestContext, GUEST.limits.resultBytes).then(
        (read) => this.#conclude(read, read.status === "ok" ? content : undefined),
        (thrown: unknown) => this.#threw(thrown),
      );
    }
    return this.#ended.promise;
  }

  #conclude(outcome: Outcome, content: string | undefined): void {
    const { validateOutput } = this.#tool;
    if (outcome.status !== "ok") this.#end(reportOutcome(GUEST, outcome, content).report);
    else {
      whenSettled(
        () => validateOutput?.(outcome.value) ?? { value: outcome.value, issues: undefined },
        (verdict) =>
          this.#end(
            verdict.issues ? reportIssues(verdict.issues, "outputIssues") : reportValue(GUEST, verdict.value, content),
          ),
        (thrown) =>
          this.#end(reportThrown(GUEST, new ToolbayError("invalid_output", messageOf(located(thrown))), "reported")),
      );
    }
  }

  #threw(thrown: unknown): void {
    if (isExhaustion(thrown)) engine.fail(thrown);
    else this.#end(reportThrown(GUEST, located(thrown)));
  }

  #end(report: Report): void {
    this.#isDecided = true;
    this.#ended.resolve(recorded(() => engine.host.finish(reportText(report))));
  }
}
