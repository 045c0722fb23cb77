// Reads an OpenAPI document, and follows the references inside it. No other file or URL is ever read.
// OpenAPI parsers merge a schema's `$ref` with the keywords beside it, which drops constraints, so none is used.

import { readFile, stat } from "node:fs/promises";
import { messageOf, misuse, ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { isFileText, localPath } from "../runtime/local-path.js";
import type { Json } from "../schemas/extensions.js";
import { decodeFile } from "../shared/bytes.js";

const MAX_BYTES = 128 * 2 ** 20;
const MAX_CHAIN = 100;

export const objectOf = (value: unknown): Json => (isObject(value) ? value : {});
export const objectsOf = (value: unknown): Json[] => (Array.isArray(value) ? value.filter(isObject) : []);
export const stringOf = (value: unknown): string | undefined => (typeof value === "string" && value) || undefined;

export async function loadDocument(source: unknown): Promise<Json> {
  if (isFileText(source)) throw misuse("openApiTools takes a document's path, and not its text. Or parse it first.");
  const isPath = typeof source === "string" || source instanceof URL;
  if (isPath ? /^https?:/i.test(String(source)) : !isObject(source)) {
    throw misuse("openApiTools takes a document's path, or the document as an object. It fetches no URL.");
  }
  const path = isPath ? localPath(source) : undefined;
  try {
    return checked(path ? await parseFile(path) : source);
  } catch (error) {
    throw new ToolbayError("invalid_definition", `openApiTools: ${path ?? "the document"}: ${messageOf(error)}`);
  }
}

async function parseFile(path: string): Promise<unknown> {
  if ((await stat(path)).size > MAX_BYTES) throw new Error(`It is over ${MAX_BYTES} bytes.`);
  const text = decodeFile(await readFile(path));
  if (/\.json$/i.test(path)) return parseJson(text);
  const { CORE_SCHEMA, load, mergeTag } = await import("js-yaml");
  return load(text, { schema: CORE_SCHEMA.withTags(mergeTag) });
}

/** Comments are looked for second, as that takes longer than parsing. */
async function parseJson(text: string): Promise<unknown> {
  try {
    return JSON.parse(text);
  } catch {
    const { default: stripComments } = await import("strip-json-comments");
    return JSON.parse(stripComments(text, { trailingCommas: true }));
  }
}

function checked(document: unknown): Json {
  const { swagger, openapi, paths } = objectOf(document);
  if (swagger !== undefined) throw new Error("It is Swagger 2.0. Convert it to OpenAPI 3, as swagger2openapi does.");
  if (typeof openapi !== "string" && typeof openapi !== "number") throw new Error('It has no "openapi" version.');
  // YAML reads an unquoted 3.0 as the number 3.
  if (!/^3(?:$|\.[01]\b)/.test(String(openapi))) throw new Error(`It is OpenAPI ${openapi}, and not 3.0 or 3.1.`);
  if (!isObject(paths)) throw new Error('It has no "paths".');
  return document as Json;
}

/** What one `$ref` points at. */
export function referent(document: Json, reference: string): unknown {
  if (!reference.startsWith("#/")) {
    throw new Error(`The $ref ${reference} is not a pointer into the document. Bundle the document into one file.`);
  }
  let found: unknown = document;
  for (const step of reference
    .slice(2)
    .replace(/(?:%[\da-f]{2})+/gi, decodeURIComponent)
    .split("/")) {
    const key = step.replaceAll("~1", "/").replaceAll("~0", "~");
    if (typeof found !== "object" || found === null || !Object.hasOwn(found, key)) {
      throw new Error(`The $ref ${reference} leads to nothing.`);
    }
    found = (found as Json)[key];
  }
  return found;
}

/** An object with its chain of `$ref`s followed. A field beside a `$ref` wins over its target's. */
export function resolved(document: Json, value: unknown): Json {
  let object = objectOf(value);
  for (let length = 0; typeof object.$ref === "string"; length++) {
    const { $ref, ...beside } = object;
    if (length === MAX_CHAIN) throw new Error(`The $ref ${$ref} leads back to itself.`);
    object = { ...objectOf(referent(document, $ref as string)), ...beside };
  }
  return object;
}
