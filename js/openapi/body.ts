// A request's body: which of its media types is used, what the model is shown, and how it is written.

import { isObject } from "../define/fields.js";
import type { Json } from "../schemas/extensions.js";
import { JSON_TYPE } from "../values/read-body.js";
import { objectOf, resolved, stringOf } from "./document.js";
import { Refusal } from "./refusal.js";
import type { RequestSchemas } from "./schemas.js";
import { joinPairs, styleOf, textOf, toPairs } from "./styles.js";

/** Rails, Laravel and others take this field for the method. */
export const METHOD_KEY = "_method";
/** The most wanted first. */
const KINDS = [
  ["json", /^application\/json\s*(?:;|$)/i],
  ["json", JSON_TYPE],
  ["form", /^application\/x-www-form-urlencoded/i],
  ["multipart", /^multipart\/form-data/i],
  ["text", /^text\/|[/+](?:xml|yaml)\b/i],
  ["file", /^/],
] as const;
const DATA_URL = /^data:([\w.+-]+\/[\w.+-]+)?((?:;[\w-]+=[^;,]*){0,8});base64,/;
const FILE = "A file: its text, or data:TYPE;name=NAME;base64,BYTES.";

export interface Body {
  readonly kind: (typeof KINDS)[number][0];
  readonly type: string;
  /** How each field of a form is written. */
  readonly encoding: Json;
  /** The fields of a multipart body that are files. */
  readonly files: ReadonlySet<string>;
  readonly declaresMethod: boolean;
}

export interface Payload {
  readonly body: string | Blob | FormData;
  /** Absent where `fetch` writes it. */
  readonly type?: string;
}

export function describeBody(document: Json, requestBody: Json, schemas: RequestSchemas) {
  const content = objectOf(requestBody.content);
  const [choice] = KINDS.flatMap(([kind, pattern]) =>
    Object.keys(content).flatMap((type) => (pattern.test(type) ? { kind, type } : [])),
  );
  if (!choice) return undefined;
  const { schema: given, encoding } = objectOf(content[choice.type]);
  const isFile = (schema: Json): boolean => schema.format === "binary" || "contentMediaType" in schema;
  // Generators write */* for a body that the server reads as JSON.
  const isJson = choice.type === "*/*" && isObject(given) && !isFile(resolved(document, given));
  const { kind, type } = isJson ? ({ kind: "json", type: "application/json" } as const) : choice;

  const declared = schemas.propertiesOf(given);
  const fields = kind === "multipart" ? declared : [];
  const files = fields.flatMap(([key, field]) => ([field, resolved(document, field.items)].some(isFile) ? key : []));
  const copy = schemas.copy(given);
  const isString = kind === "file" || (kind === "text" && copy.type !== "string");
  const notes = [
    stringOf(requestBody.description) ?? stringOf(copy.description),
    kind === "file" && FILE,
    kind === "text" && `Text of the type ${type}.`,
    files.length > 0 && `${files.join(", ")}: ${FILE}`,
  ];
  const schema = {
    ...(isString ? { type: "string" } : copy),
    description: notes.filter(Boolean).join(" ") || undefined,
  };
  const declaresMethod = declared.some(([key]) => key === METHOD_KEY);
  const body: Body = { kind, type, encoding: objectOf(encoding), files: new Set(files), declaresMethod };
  return { schema, body };
}

export function writeBody({ kind, type, encoding, files, declaresMethod }: Body, value: unknown): Payload {
  if (!declaresMethod && isObject(value) && METHOD_KEY in value) throw new Refusal(`body.${METHOD_KEY}`, "unknown key");
  if (kind === "json") return { body: JSON.stringify(value), type: type.includes("*") ? "application/json" : type };
  if (kind === "text") return { body: textOf(value), type: type.includes("*") ? "text/plain" : type };
  if (kind === "file") {
    const { blob } = fileOf("body", textOf(value), type);
    return { body: blob, type: type.includes("*") ? blob.type : type };
  }
  if (!isObject(value)) throw new Refusal("body", "expected an object, which is sent as a form");
  const fields = Object.entries(value).map(([key, field]) => ({ key, field, rules: objectOf(encoding[key]) }));
  if (kind === "form") {
    const pairs = fields.flatMap(({ key, field, rules }) => {
      const isJson = JSON_TYPE.test(stringOf(rules.contentType) ?? "");
      // With no style of its own, an object is JSON. Exploded, its keys would become fields beside the others.
      const isWhole = isJson || (isObject(field) && rules.style === undefined && rules.explode === undefined);
      return toPairs(key, isWhole ? JSON.stringify(field) : field, styleOf(rules, "query"));
    });
    return { body: joinPairs(pairs), type };
  }
  const form = new FormData();
  for (const { key, field, rules } of fields) {
    const partType = stringOf(rules.contentType) ?? "";
    if (JSON_TYPE.test(partType) && !files.has(key)) {
      form.append(key, new Blob([JSON.stringify(field)], { type: partType }));
      continue;
    }
    for (const item of Array.isArray(field) ? field : [field]) {
      const file = files.has(key) && item !== null ? fileOf(`body.${key}`, textOf(item), partType) : undefined;
      if (file) form.append(key, file.blob, file.name ?? key);
      else form.append(key, textOf(item));
    }
  }
  return { body: form };
}

/** Bytes come only as a `data:` URL, since bare base64 can't be told from text. */
function fileOf(key: string, text: string, declared: string): { blob: Blob; name?: string | undefined } {
  const usual = /^[^*,]+$/.test(declared) ? declared : "application/octet-stream";
  const [start, type = usual, fields = ""] = DATA_URL.exec(text) ?? [];
  if (start === undefined) return { blob: new Blob([text], { type }) };
  const base64 = text.slice(start.length);
  if (!/^[\w+/\s-]*={0,2}$/.test(base64.trimEnd())) throw new Refusal(key, "its data: URL is not valid base64");
  return { blob: new Blob([Buffer.from(base64, "base64")], { type }), name: /;name=([^;]+)/.exec(fields)?.[1] };
}
