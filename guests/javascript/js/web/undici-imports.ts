// Stands in for all that undici's `Headers`, `Request`, `Response` and `FormData` take from Node.

import { formatWithOptions, inspect } from "node-inspect-extracted";

const isDataView = (value: unknown): boolean => value instanceof DataView;
const isArrayBuffer = (value: unknown): boolean => value instanceof ArrayBuffer;
const isSharedArrayBuffer = (value: unknown): boolean => value instanceof SharedArrayBuffer;

/** `node:assert` is a function, and the other modules' exports are its properties. */
function assert(holds: unknown, message?: string): void {
  if (!holds) throw new Error(message ?? "An assertion failed.");
}

export const undiciImports = Object.assign(assert, {
  formatWithOptions,
  inspect,
  types: {
    isAnyArrayBuffer: (value: unknown) => isArrayBuffer(value) || isSharedArrayBuffer(value),
    isArrayBuffer,
    isArrayBufferView: ArrayBuffer.isView,
    isDataView,
    isProxy: () => false,
    isSharedArrayBuffer,
    isTypedArray: (value: unknown) => ArrayBuffer.isView(value) && !isDataView(value),
  },
  isUint8Array: (value: unknown) => value instanceof Uint8Array,
  // These two read web-streams-polyfill's own fields, as the standard gives no way to ask.
  isDisturbed: (stream: { _disturbed?: boolean }) => stream._disturbed === true,
  isErrored: (stream: { _state?: string }) => stream._state === "errored",
  randomInt: (below: number) => Math.floor(Math.random() * below),
  getMaxListeners: () => 0,
  Transform: class {},

  // Globals.
  process: { versions: { node: "22.0.0" }, env: {}, emitWarning(): void {} },
  MessagePort: class {},
  // QuickJS frees an object the moment that it is unused, and undici would then cancel its body or drop its signal.
  FinalizationRegistry: class {
    register(): void {}
    unregister(): void {}
  },
  WeakRef: class<T> {
    readonly deref: () => T;
    constructor(target: T) {
      this.deref = () => target;
    }
  },
});
