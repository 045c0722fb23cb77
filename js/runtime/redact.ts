import { branded, held, REDACT } from "../define/brand.js";
import type { ResultAnswer, ResultHook, ToolCall } from "../define/call.js";
import { checkOptions, type Rules } from "../define/option-rules.js";
import { native, wire } from "../native/index.js";
import { parseWithMedia } from "../values/placeholders.js";
import { serialize } from "../values/serialize.js";
import { describeThrown, type Thrown } from "../values/thrown.js";

/** What `redact` masks besides well-known credentials. */
export interface RedactOptions {
  /** Each match, in any text. A string matches itself. */
  readonly patterns?: readonly (RegExp | string)[] | undefined;
  /** The values of these keys, at any depth and in any letter case. */
  readonly keys?: readonly string[] | undefined;
}

const isText = (value: unknown): boolean => typeof value === "string" && value !== "";
const OPTIONS: Rules = {
  patterns: [
    (value) => Array.isArray(value) && value.every((each) => each instanceof RegExp || isText(each)),
    "an array of regular expressions or strings",
  ],
  keys: [(value) => Array.isArray(value) && value.every(isText), "an array of strings"],
};

/** Makes an `onToolResult` that puts `***` in place of secrets. A hook of your own may call it on any outcome. */
export function redact(options: RedactOptions = {}): (call: ToolCall, outcome: ResultAnswer) => ResultAnswer {
  checkOptions("redact", options, OPTIONS, "invalid_definition");
  const spec = { patterns: (options.patterns ?? []).map(patternOf), keys: [...(options.keys ?? [])] };
  const redactor = native().mask.redactor(wire(spec));
  const hook = (_call: ToolCall, outcome: ResultAnswer): ResultAnswer => {
    const given = outcome.status === "ok" ? { value: outcome.value ?? null } : { error: withCauses(outcome.error) };
    const { json = "", media } = serialize({ status: outcome.status, ...given, content: outcome.content });
    const masked = native().mask.redact(redactor, json);
    const files = media.map((part) => {
      const text = native().mask.redactFile(redactor, part.type, part.bytes);
      return text === null ? part : { ...part, bytes: Buffer.from(text) };
    });
    if (masked === null && files.every((file, at) => file === media[at])) return outcome;
    return parseWithMedia(masked ?? json, media, files) as ResultAnswer;
  };
  return branded(hook, REDACT, spec);
}

/** An error as plain data, with its causes, which a hint may quote to the model. */
function withCauses(error: unknown): unknown {
  const flat = ({ properties, cause, ...words }: Thrown): object => ({
    ...properties,
    ...words,
    cause: cause && flat(cause),
  });
  // A hook is shown what was thrown as the `cause`, which so has one more link than a hint reads.
  return typeof error === "object" ? flat(describeThrown(error, -1)) : error;
}

/** A hook, as the core is told of it. One from `redact` runs there. */
export function resultHookSpec(hook: ResultHook | undefined): object | undefined {
  return hook && { redact: held(hook, REDACT) };
}

function patternOf(pattern: RegExp | string): { source: string; flags: string } {
  if (typeof pattern === "string") return { source: literalSource(pattern), flags: "" };
  return { source: pattern.source, flags: pattern.flags };
}

/** The source of a regular expression that matches just this text. */
export function literalSource(text: string): string {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
}
