// Reads a request's JSON body, within its limit, and checks its fields.

import { isObject } from "../../define/fields.js";
import { suggest } from "../../define/suggest.js";
import { native } from "../../native/index.js";
import type { Remember } from "../../runtime/approval-types.js";
import { decodeUtf8, readUpTo } from "../../shared/bytes.js";
import { Refusal } from "./errors.js";

const NAME_CHARS = 256;
export const NAME_RULE = `a string of 1 to ${NAME_CHARS} characters, with no control character`;

export function isName(value: unknown): value is string {
  return typeof value === "string" && value !== "" && value.length <= NAME_CHARS && !/[\p{Cc}\p{Cs}]/u.test(value);
}

const NAME = { type: "string", minLength: 1, maxLength: NAME_CHARS };

/** What a field may be, for the check and for the OpenAPI document. */
export const KINDS = {
  name: { rule: NAME_RULE, fits: isName, schema: NAME },
  names: {
    rule: "an array of names",
    fits: (value: unknown) => Array.isArray(value) && value.every(isName),
    schema: { type: "array", items: NAME },
  },
  text: {
    rule: "a well-formed string",
    fits: (value: unknown) => typeof value === "string" && value.isWellFormed(),
    schema: { type: "string" },
  },
  /** The runtime checks its fields. */
  remember: {
    rule: 'an object, as in { "per": "session" }',
    fits: isObject,
    schema: {
      type: "object",
      properties: {
        per: { type: "string", enum: ["session", "user"] },
        same: { type: "array", items: { type: "string" } },
        forMs: { type: "integer", minimum: 1 },
      },
      required: ["per"],
      additionalProperties: false,
    },
  },
  /** A tool's arguments. They are given to the route as text, which only the core validates. */
  arguments: { rule: "JSON", fits: () => true, schema: {} },
} as const;

export interface Field {
  readonly kind: keyof typeof KINDS;
  readonly description: string;
  readonly required?: true;
}

export type Fields = Readonly<Record<string, Field>>;

export type Body<Of extends Fields> = {
  readonly [Key in keyof Of]:
    | (Of[Key]["kind"] extends "names" ? string[] : Of[Key]["kind"] extends "remember" ? Remember : string)
    | (Of[Key]["required"] extends true ? never : undefined);
};

const FROM_THE_KEY = ["tenantId", "by"];

export const WHOLE_BODY: unique symbol = Symbol("whole body");

/** A request whose server may have read its body already. Only `readText` knows of that. */
export type RequestWithBody = Request & { [WHOLE_BODY]?: Uint8Array };

function refuseCutShort(): never {
  throw new Refusal("invalid_argument", "The body was cut short.");
}

export async function readText(request: RequestWithBody, maxBytes: number): Promise<string> {
  const bytes = request[WHOLE_BODY] ?? (await readBytes(request, maxBytes).catch(refuseCutShort));
  if (!bytes || bytes.byteLength > maxBytes)
    throw new Refusal("limit_exceeded", `The body is over the limit of ${maxBytes} bytes.`);
  if (bytes.byteLength > 0 && !/^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? "")) {
    throw new Refusal("unsupported_media_type", "Send the body as JSON, with Content-Type: application/json.");
  }
  const text = decodeUtf8(bytes);
  if (text === undefined) throw new Refusal("invalid_argument", "The body is not UTF-8.");
  return text;
}

/** `undefined` if the body is over the limit. One that states its length is read whole, which is quicker than a stream. */
export async function readBytes(request: Request, maxBytes: number): Promise<Uint8Array | undefined> {
  const declared = request.headers.get("content-length");
  if (Number(declared) > maxBytes) return undefined;
  // Cancelling the stream would close the connection before the refusal is sent.
  if (declared === null && request.body) return readUpTo(request.body.values({ preventCancel: true }), maxBytes);
  const bytes = new Uint8Array(await request.arrayBuffer());
  return bytes.byteLength > maxBytes ? undefined : bytes;
}

export function unknownName(kind: "field" | "parameter", name: string, known: readonly string[]): Refusal {
  const problem = `This route has no ${kind} ${JSON.stringify(name.slice(0, 100))}.`;
  return new Refusal("invalid_argument", `${problem} ${suggest(name, known)}`);
}

/** No body at all is `{}`, and `null` for a field is the field left out. */
export function parseBody<Of extends Fields>(text: string, fields: Of): Body<Of> {
  const refuse = (problem: string): Refusal => new Refusal("invalid_argument", problem);
  let body: unknown;
  try {
    body = JSON.parse(text || "{}");
  } catch {
    throw refuse("The body is not JSON.");
  }
  if (!isObject(body)) throw refuse("The body must be a JSON object.");
  for (const key in body) {
    if (Object.hasOwn(fields, key)) continue;
    if (FROM_THE_KEY.includes(key)) throw refuse(`${key} comes from the API key. Leave it out of the body.`);
    throw unknownName("field", key, Object.keys(fields));
  }
  const checked: Record<string, unknown> = {};
  for (const key in fields) {
    const [{ kind, required }, value] = [fields[key] as Field, body[key]];
    if (value === undefined || value === null) {
      if (required) throw refuse(`${key} is missing.`);
    } else if (!KINDS[kind].fits(value)) throw refuse(`${key} must be ${KINDS[kind].rule}.`);
    else if (kind !== "arguments" || typeof value === "string") checked[key] = value;
    // Writing the parsed value again would round its numbers and hide its repeated keys.
    else checked[key] = native().json.member(text, key) ?? "";
  }
  return checked as Body<Of>;
}
