// What a script has in place of what it can't use, so that each mistake says what to write.

export const NO_MODULES =
  "A script can't load modules. `tools` is a global, as are JavaScript's own: remove the import.";

export function defineGlobal(name: string, value: unknown): void {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
}

function refuse(message: string): () => never {
  return () => {
    throw new TypeError(message);
  };
}

defineGlobal("require", refuse(NO_MODULES));
defineGlobal("fetch", refuse("A script has no network. Call a tool, as in `await tools.NAME({ … })`."));
process.exit = refuse("A script can't exit. End it with `return`, or with `throw` if it failed.");

// A forgotten `await` would otherwise read as `undefined`, or be sent to a tool as "[object Promise]".
const forgotAwait = refuse(
  "This is a promise, not its value. Write `await` before the call, or `await Promise.all(…)`.",
);
Object.setPrototypeOf(
  Promise.prototype,
  new Proxy(
    {},
    {
      get(target, key, promise) {
        const isMisuse =
          typeof key === "string" ? !(key in target) : key === Symbol.iterator || key === Symbol.toPrimitive;
        return isMisuse ? forgotAwait() : Reflect.get(target, key, promise);
      },
    },
  ),
);
