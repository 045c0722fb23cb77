// The global `tools`. It has every name, since the core looks each up, and repairs or refuses it.

import { notCalled, toolError } from "./errors.js";
import { defineGlobal } from "./globals.js";
import { inputJson } from "./json.js";
import { checkNotExceeded, exceed, limits } from "./limits.js";
import type { Call, Settlement } from "./protocol.js";
import { lineThatCalled } from "./stack.js";

interface OpenCall {
  readonly request: Call;
  readonly result: PromiseWithResolvers<unknown>;
}

type Callable = (...given: unknown[]) => unknown;

/** The language reads these of any object. */
const NOT_NAMES = new Set(["then", "toJSON"]);

/** Every function has these, and so may a tool's name, as in `cluster.apply`. */
const METHODS = new Set<unknown>(["apply", "bind", "call"]);

const open = new Map<number, OpenCall>();
const proxies = new Map<string, unknown>();
let unsent: Call[] = [];
let made = 0;

export const calls = {
  wereMade: (): boolean => made > 0,
  areOpen: (): boolean => open.size > 0,

  /** Those made since it was last called. */
  take(): Call[] {
    const taken = unsent;
    unsent = [];
    return taken;
  },

  settle({ call, value, error }: Settlement): void {
    const { request, result } = open.get(call) as OpenCall;
    open.delete(call);
    if (error) result.reject(toolError(request.name, error, request.line));
    else result.resolve(value);
  },
};

function call(name: string, given: unknown[], called: Callable): Promise<unknown> {
  checkNotExceeded();
  if (made >= limits.calls) exceed("The script made too many calls", "scriptCalls", limits.calls);
  // `list.map(tools.NAME)` passes an index and the list too.
  const isFromMap = typeof given[1] === "number" && Array.isArray(given[2]) && given[2][given[1]] === given[0];
  if (given.length > 1 && !isFromMap) throw new TypeError(`${name} takes one object, with each argument by name.`);
  const input = inputJson(given[0]);
  if (input.length > limits.argumentBytes) {
    exceed(`The input of ${name} is too large`, "argumentBytes", limits.argumentBytes);
  }
  const request = { name: name.toWellFormed(), input, line: lineThatCalled(called) };
  const result = Promise.withResolvers();
  open.set(made++, { request, result });
  unsent.push(request);
  return result.promise;
}

const isName = (key: string | symbol): key is string => typeof key === "string" && !NOT_NAMES.has(key);

/** Whether these are a tool's arguments, and not those of a function's method, which begin with its `this`. */
function isInput(given: unknown[]): boolean {
  const [first] = given;
  return given.length === 0 || (given.length === 1 && typeof first === "object" && first !== null && first !== tools);
}

/** `tools.kv.get` is `tools["kv.get"]`. */
function tool(name: string): unknown {
  return proxies.get(name) ?? proxies.set(name, newTool(name)).get(name);
}

function newTool(name: string): unknown {
  const called: Callable = (...given) => call(name, given, called);
  return new Proxy(called, {
    get(target, key) {
      if (key === "then") throw notCalled(name);
      if (!isName(key)) return Reflect.get(target, key);
      if (!(key in target)) return tool(`${name}.${key}`);
      const own = Reflect.get(target, key);
      if (!METHODS.has(key)) return own;
      return (...given: unknown[]) =>
        isInput(given) ? call(`${name}.${key}`, given, called) : Reflect.apply(own, target, given);
    },
  });
}

const tools: object = new Proxy(
  {},
  {
    get: (_, key) => (isName(key) ? tool(key) : undefined),
    ownKeys() {
      throw new TypeError("`tools` can't be listed. The description of run_script says which there are.");
    },
  },
);
defineGlobal("tools", tools);
