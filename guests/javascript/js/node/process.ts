// The part of `process` that libraries expect. Its variables are the environment's secrets.

import { now } from "../event-loop.js";
import { loading } from "../loading.js";
import { defineGlobals, native } from "../native.js";

const SECRETS = "/secrets";
const NS_PER_MS = 1e6;

export function grantedVariables(): string[] {
  return native.folders().includes(SECRETS) ? native.readdir([SECRETS, "."]).map(([name]) => name) : [];
}

const variables: Record<string | symbol, unknown> = {};
let hasSecrets = false;

/** Reads the secrets on a call's first use. While the module loads, it notes what was looked for instead. */
function use(name?: string | symbol): typeof variables {
  if (loading.isUnderWay) {
    if (name === undefined) loading.listedVariables = true;
    else if (typeof name === "string") loading.variables.add(name);
  } else if (!hasSecrets) {
    hasSecrets = true;
    for (const secret of grantedVariables()) variables[secret] = native.decodeUtf8(native.readFile([SECRETS, secret]));
  }
  return variables;
}

const env = new Proxy(variables, {
  get: (_, name) => use(name)[name],
  has: (_, name) => name in use(name),
  set: (_, name, value) => Reflect.set(use(name), name, `${value}`),
  deleteProperty: (_, name) => delete use(name)[name],
  getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(use(name), name),
  ownKeys: () => Reflect.ownKeys(use()),
});

const output = (isError: boolean) => ({
  isTTY: false,
  write(data: string | Uint8Array): boolean {
    native.print(typeof data === "string" ? data.toWellFormed() : native.decodeUtf8(data), isError);
    return true;
  },
});

function hrtime([seconds, ns] = [0, 0]): [number, number] {
  const elapsed = Math.round(now() * NS_PER_MS) - seconds * 1e9 - ns;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

export const process = {
  env,
  argv: [],
  platform: "wasi",
  arch: "wasm32",
  // With no version of Node here, libraries don't reach for the rest of it.
  version: "",
  versions: {},
  stdout: output(false),
  stderr: output(true),
  cwd: () => "/workspace",
  hrtime: Object.assign(hrtime, { bigint: () => BigInt(Math.round(now() * NS_PER_MS)) }),
  nextTick: (callback: (...given: unknown[]) => void, ...given: unknown[]) => queueMicrotask(() => callback(...given)),
  emitWarning: (warning: unknown) => console.warn(`${warning}`),
  exit: (status = 0) => native.crash(`process.exit(${Number(status)}) was called.`),
};

defineGlobals({ process });
