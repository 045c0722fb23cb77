import { TOOL } from "../../define/brand.js";
import type { Environment } from "../../define/environment.js";
import type { Rule } from "../../define/fields.js";
import { checkOptions, PASSED_ON } from "../../define/option-rules.js";
import { hasLogin } from "../../shared/url.js";
import { lazyRunner } from "./lazy.js";
import { noteRunnerParsesOutput } from "./output.js";
import { badOption, checkOptionsAreJson, httpUrl } from "./settings.js";

export interface HttpEnvOptions {
  /** Where a handler from `createToolHandler` answers. Redirects are not followed. */
  readonly url: string | URL;
  /** Sent as `Authorization: Bearer …`. A function is asked before each request. */
  readonly credential?: string | (() => string | PromiseLike<string>) | undefined;
}

export const isCredential = (value: unknown): value is string =>
  typeof value === "string" && /^[!-~](?:[ -~]*[!-~])?$/.test(value);

const CREDENTIAL: Rule = [
  (value) => typeof value === "function" || isCredential(value),
  "printable ASCII on one line, or a function that gives that",
];

/** Calls the tool of the same name that `createToolHandler` serves at a URL. */
export function httpEnv(options: HttpEnvOptions): Environment {
  checkOptions("httpEnv", options, { url: PASSED_ON, credential: CREDENTIAL }, "invalid_definition");
  const url = httpUrl("httpEnv", "url", options.url);
  if (hasLogin(url)) throw badOption("httpEnv", "url must hold no login. Pass it as credential");
  const { credential } = options;
  return {
    name: "httpEnv",
    check(tool) {
      if (tool[TOOL].work.kind === "builtin") throw new Error("a built-in tool runs only in its own runtime.");
      checkOptionsAreJson(tool);
    },
    open(tool) {
      noteRunnerParsesOutput(tool);
      return lazyRunner(async () => new (await import("./http-runner.js")).HttpRunner(tool, url, credential));
    },
  };
}
