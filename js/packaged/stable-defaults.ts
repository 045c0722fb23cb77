// Which of a library's defaults its client entry may state. An app fills those in before it asks for approval.

import { isDeepStrictEqual } from "node:util";
import type { Json } from "../schemas/extensions.js";
import { mapSubschemas } from "../schemas/subschemas.js";

/** 400 days, 13 hours, 7 minutes and 11.5 seconds, so that every part of a date differs. */
const LATER_MS = (((400 * 24 + 13) * 60 + 7) * 60 + 11.5) * 1000;

/** Exports a schema twice, and keeps the defaults that depend on neither chance nor the clock. */
export function withStableDefaults(exported: () => Json): Json {
  const others: unknown[] = [];
  mapSubschemas(withLaterClock(exported), (schema) => {
    others.push(schema.default);
    return schema;
  });
  let index = 0;
  return mapSubschemas(exported(), (schema) =>
    isDeepStrictEqual(schema.default, others[index++]) ? schema : withoutDefault(schema),
  );
}

export function withoutDefaults(schema: Json): Json {
  return mapSubschemas(schema, withoutDefault);
}

function withoutDefault({ default: _, ...keywords }: Json): Json {
  return keywords;
}

/** Runs synchronous work with the clock put forward. */
function withLaterClock<Result>(work: () => Result): Result {
  const RealDate = Date;
  const now = (): number => RealDate.now() + LATER_MS;
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args) => Reflect.construct(target, args.length === 0 ? [now()] : args),
    get: (target, key) => (key === "now" ? now : Reflect.get(target, key)),
  });
  try {
    return work();
  } finally {
    globalThis.Date = RealDate;
  }
}
