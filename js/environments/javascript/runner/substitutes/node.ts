// Stands in for the little of Node's modules that the runner's share of `js/` uses. The guest has one realm and its own limits,
// so `instanceof` will do.

import { decodeUtf8 } from "../../../../shared/bytes.js";

const is =
  (...classes: readonly { readonly prototype: unknown }[]) =>
  (value: unknown): boolean =>
    classes.some((each) => value instanceof (each as FunctionConstructor));

export const types = {
  isAnyArrayBuffer: is(ArrayBuffer),
  isBoxedPrimitive: is(String, Number, Boolean, BigInt, Symbol),
  isDataView: is(DataView),
  isDate: is(Date),
  isMap: is(Map),
  isNativeError: is(Error),
  isPromise: is(Promise),
  isProxy: (): boolean => false,
  isRegExp: is(RegExp),
  isSet: is(Set),
  isTypedArray: (value: unknown): boolean => ArrayBuffer.isView(value) && !(value instanceof DataView),
  isUint8Array: is(Uint8Array),
};

/** It is given two exports of one schema's default. */
export function isDeepStrictEqual(a: unknown, b: unknown): boolean {
  const text = (value: unknown) =>
    JSON.stringify(value, (_, field) => (typeof field === "bigint" ? `${field}` : field));
  return text(a) === text(b);
}

export const isUtf8 = (bytes: Uint8Array): boolean => decodeUtf8(bytes) !== undefined;

export const setImmediate = (): Promise<void> => new Promise((resolve) => globalThis.setImmediate(resolve));
