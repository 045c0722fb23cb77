// Keywords that tell the core what JSON Schema can't. It strips them: see `crates/toolbay/src/schema/extensions.rs`.

export type Json = Record<string, unknown>;

/** A string that stands for a Date or a BigInt. */
export const REVIVE = "x-toolbay-revive";
/** The app's code rewrites the value before this subschema applies. */
export const PREPROCESS = "x-toolbay-preprocess";
/** The library takes the first branch of this `anyOf` that fits, and drops the keys which that one doesn't declare. */
export const FIRST_MATCH = "x-toolbay-first-match";
/** A regular expression that has flags, and so is no `pattern`. */
export const REGEXP = "x-toolbay-regexp";
/** At the root: the schema is a server's, so the tool gets undeclared keys. */
export const PASS_UNDECLARED = "x-toolbay-pass-undeclared";
/** At the root: someone else wrote the schema. It is read as they meant it, and its formats and defaults are left to them. */
export const FOREIGN = "x-toolbay-foreign";
/** At the root: a hash of the request that the arguments go into. The core validates, and then asks the schema's validator. */
export const REQUEST = "x-toolbay-request";
