// `Symbol.for` brands let a library built against one copy of Toolbay work in an app that has another.
// What they hold is therefore a contract between versions: fields may be added, never changed.

export const TOOL: unique symbol = Symbol.for("toolbay.tool");
export const FACTORY: unique symbol = Symbol.for("toolbay.factory");
export const COMPONENT: unique symbol = Symbol.for("toolbay.component");
export const ENVIRONMENT: unique symbol = Symbol.for("toolbay.environment");
export const MEDIA: unique symbol = Symbol.for("toolbay.media");
export const TOOL_ERROR: unique symbol = Symbol.for("toolbay.toolError");
export const MASK_CREDENTIALS: unique symbol = Symbol.for("toolbay.maskCredentials");
export const DISTRUST_CALLER: unique symbol = Symbol.for("toolbay.distrustCaller");
export const UNBOUND: unique symbol = Symbol.for("toolbay.unbound");
export const REDACT: unique symbol = Symbol.for("toolbay.redact");
export const RUNTIME: unique symbol = Symbol.for("toolbay.runtime");

/** Brands an object. The brand isn't enumerable, so logs and comparisons leave out what it holds. */
export function branded<T extends object, Brand extends symbol, Held>(
  object: T,
  brand: Brand,
  held: Held,
): T & Record<Brand, Held> {
  return Object.freeze(Object.defineProperty(object, brand, { value: held })) as T & Record<Brand, Held>;
}

/** What a value holds under a brand, if it has that brand. */
export function held<Held>(value: unknown, brand: symbol): Held | undefined {
  const canHold = (typeof value === "object" && value !== null) || typeof value === "function";
  return canHold ? (value as Record<symbol, Held | undefined>)[brand] : undefined;
}
