// The options that every adapter takes, and the caller that each call is made for.

import { definedFields } from "../define/fields.js";
import { ARRAY, BOOLEAN, CALLER, checkOptions, FUNCTION, type Rules, STRING } from "../define/option-rules.js";
import { checkCallOptions } from "../runtime/options.js";
import type { CallOptions, Runtime, ToolEntry } from "../runtime/types.js";

/** A runtime, or tools to make one of. */
export type ToolSource = Runtime<unknown> | readonly ToolEntry[];

/**
 * On whose behalf calls are made. The framework's abort signal reaches `ctx.signal`. The AI SDK and OpenAI Agents give
 * none while hooks and `onApproval` are asked.
 */
export interface Caller extends Omit<CallOptions, "signal"> {
  /** The `by` of a decision that is given in the framework. By default, the framework's name. */
  readonly approver?: string | undefined;
}

export interface AdapterOptions<From extends readonly unknown[]> extends Caller {
  /**
   * Works a caller out from the framework's context. A field that it gives replaces the fixed one. The AI SDK gives no
   * context for an unknown name, so only the fixed fields apply to that.
   */
  readonly caller?: ((...from: From) => Caller | PromiseLike<Caller>) | undefined;
  /** The active skills. With any, other tools are neither offered nor callable. */
  readonly skills?: readonly string[] | undefined;
  /** Asks the provider to hold the model to the schemas. */
  readonly strict?: boolean | undefined;
  /** Whether a yes given in the framework is recorded as one in Toolbay. A no always is. */
  readonly trustApprovals?: boolean | undefined;
  /**
   * `false` keeps images and PDFs from a model or an API that can't take them. In the AI SDK only Anthropic and
   * OpenAI's Responses API take media in an answer. For the others, and in version 7, `prepareStep` moves it to a user
   * message. Without `prepareStep` a line replaces it, unless this is `true`.
   */
  readonly media?: boolean | undefined;
}

const CALLER_FIELDS: Rules = { ...CALLER, approver: STRING };
const OPTIONS: Rules = {
  ...CALLER_FIELDS,
  caller: FUNCTION,
  skills: ARRAY,
  strict: BOOLEAN,
  trustApprovals: BOOLEAN,
  media: BOOLEAN,
};

/** The fields that are set. */
function fieldsOf<Fields extends object>(user: string, given: Fields, rules: Rules): Fields {
  checkOptions(user, given, rules);
  checkCallOptions(given);
  return definedFields(given) as Fields;
}

export function readOptions<From extends readonly unknown[]>(user: string, given: AdapterOptions<From>) {
  const { caller, skills, strict, trustApprovals, media, ...fixed } = fieldsOf(user, given, OPTIONS);
  const callerFrom = async (...from: From): Promise<Caller> =>
    caller ? { ...fixed, ...fieldsOf(`${user}: what caller returns`, await caller(...from), CALLER_FIELDS) } : fixed;
  return { skills, strict, trustApprovals, media, fixed: fixed as Caller, callerFrom };
}
