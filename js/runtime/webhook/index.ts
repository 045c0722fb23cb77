// A `notify` that posts each notice to a URL. This checks the options; `send.ts` is loaded with the first notice.

import { ToolbayError } from "../../define/errors.js";
import { isFunction, isObject } from "../../define/fields.js";
import { checkOptions, type Rules, STRING } from "../../define/option-rules.js";
import { hasLogin, parseHttpUrl } from "../../shared/url.js";
import type { Notice, Notify } from "../approval-types.js";

export interface WebhookOptions {
  /** Signs by the Standard Webhooks scheme: `whsec_` and base64. Leave the key out to send without a signature. */
  readonly secret?: string | undefined;
  /** Where a person can decide, such as the approvals page. It is sent as the notice's `link`. */
  readonly link?: string | ((notice: Notice) => string | undefined) | undefined;
  /**
   * What is sent in place of the notice: a chat service's message, or your own JSON. `text` sums the notice up as plain
   * text, which has a model's words in it. `undefined` sends nothing.
   */
  readonly body?:
    | "slack"
    | "discord"
    | ((notice: Notice & { readonly link?: string }, text: string) => unknown)
    | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
}

const SECRET = /^(?:whsec_)?((?:[A-Za-z\d+/]{4})+(?:[A-Za-z\d+/]{2}(?:==)?|[A-Za-z\d+/]{3}=?)?)$/;

const RULES: Rules = {
  secret: STRING,
  link: [
    (value) => isFunction(value) || parseHttpUrl(value) !== undefined,
    "an http or https URL, or a function of the notice",
  ],
  body: [(value) => isFunction(value) || value === "slack" || value === "discord", '"slack", "discord" or a function'],
  headers: [isObject, "an object of strings"],
};

/** No message quotes the URL, the secret or a header, as any of them may be a credential. */
export function webhook(url: string | URL, options: WebhookOptions = {}): Notify {
  const refuse = (problem: string): ToolbayError => new ToolbayError("invalid_definition", `webhook: ${problem}`);
  const target = parseHttpUrl(url);
  if (!target) throw refuse("url must be an http or https URL.");
  if (hasLogin(target)) throw refuse("url can't hold a user or a password. Use headers.");
  checkOptions("webhook", options, RULES, "invalid_definition");
  const key = SECRET.exec(options.secret?.trim() ?? "")?.[1];
  // An environment variable that isn't set must not turn signing off.
  if ("secret" in options && key === undefined) {
    throw refuse('secret must be "whsec_" and base64. To make one: echo whsec_$(openssl rand -base64 32)');
  }
  let headers: Headers;
  try {
    headers = new Headers(options.headers);
  } catch {
    throw refuse("headers has a name or a value that HTTP doesn't allow.");
  }
  const endpoint = { url: target, key, headers, link: options.link, body: options.body };
  return async (notice, info) => (await import("./send.js")).send(endpoint, notice, info?.signal);
}
