// `toolbay/openapi`: the operations of an OpenAPI document, as tools.

import type { CallerContext, Trust } from "../define/context.js";
import { messageOf } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import type { Schema } from "../define/infer.js";
import {
  ABOVE_ZERO,
  BOOLEAN_OR_FUNCTION,
  checkOptions,
  FUNCTION,
  PASSED_ON,
  PREFIX,
  type Rules,
} from "../define/option-rules.js";
import type { Annotations, ResultPolicy, Tool } from "../define/types.js";
import { type Ending, failure, importedTool, type Run } from "../environments/imported-tools.js";
import { native } from "../native/index.js";
import type { Json } from "../schemas/extensions.js";
import { oneLine } from "../shared/terminal.js";
import { warn } from "../shared/warn.js";
import { boundedJson } from "../values/plain.js";
import { JSON_TYPE } from "../values/read-body.js";
import { Connection, type HeaderSource } from "./connection.js";
import { contractOf } from "./contract.js";
import { loadDocument, objectOf, stringOf } from "./document.js";
import { inputOf } from "./input.js";
import { isRead, type Listed, listOperations, type OpenApiOperation, routesByMethod } from "./operations.js";
import { checkTemplate } from "./path.js";
import { Refusal } from "./refusal.js";
import { type Endpoint, writeRequest } from "./request.js";
import { send } from "./send.js";

export type { OpenApiOperation } from "./operations.js";

export interface OpenApiToolsOptions {
  /** Where every request goes, in place of the document's `servers`. It is needed with `headers`. */
  readonly baseUrl?: string | URL | undefined;
  /** Sent with every request. A function is asked at each call. */
  readonly headers?: HeaderSource | undefined;
  /** Goes before each name, as in `"github_"`. */
  readonly prefix?: string | undefined;
  /** Picks the operations to take. */
  readonly filter?: ((operation: OpenApiOperation) => boolean) | undefined;
  /** As a tool's own, for all of them. By default, every method but `GET` and `HEAD` needs approval. */
  readonly needsApproval?:
    | boolean
    | ((
        input: unknown,
        context: CallerContext<object> & { readonly operation: OpenApiOperation },
      ) => boolean | PromiseLike<boolean>)
    | undefined;
  /** `"untrusted"` by default. */
  readonly resultTrust?: Trust | undefined;
  readonly timeoutMs?: number | undefined;
  readonly results?: ResultPolicy | undefined;
  /** How much of an answer is read, once it is decompressed. 16 MiB by default. */
  readonly maxResponseBytes?: number | undefined;
}

const OPTIONS: Rules = {
  baseUrl: PASSED_ON,
  headers: PASSED_ON,
  prefix: PREFIX,
  filter: FUNCTION,
  needsApproval: BOOLEAN_OR_FUNCTION,
  resultTrust: PASSED_ON,
  timeoutMs: PASSED_ON,
  results: PASSED_ON,
  maxResponseBytes: ABOVE_ZERO,
};
const MAX_RESPONSE_BYTES = 16 * 2 ** 20;

/**
 * Makes a tool of each operation in an OpenAPI 3.0 or 3.1 document, given as an object or the path of a JSON or YAML file.
 * One that can't be used is left out, with a warning.
 */
export async function openApiTools(source: string | URL | object, options: OpenApiToolsOptions = {}): Promise<Tool[]> {
  checkOptions("openApiTools", options, OPTIONS);
  const { prefix = "", filter = () => true, maxResponseBytes = MAX_RESPONSE_BYTES } = options;
  const document = await loadDocument(source);
  const connection = new Connection(document, options.baseUrl, options.headers);
  const operations = listOperations(document, prefix, leaveOut);
  const routes = routesByMethod(operations);

  return operations.flatMap((listed) => {
    if (!filter(listed.operation)) return [];
    const { method, path } = listed.operation;
    const baseUrl = connection.baseUrlOf(listed);
    const made = usable(listed, () => {
      const { schema, ...places } = checkedInput(document, listed, connection);
      const target = { method, baseUrl, path, routes: routes.get(method) ?? [] };
      const endpoint = { ...places, ...target, accept: acceptOf(listed), app: connection };
      return { endpoint, contract: contractOf(schema, endpoint, options.baseUrl === undefined ? baseUrl : undefined) };
    });
    if (!made) return [];
    const { endpoint, contract } = made;
    return define(listed, contract, options, async (args, context) => {
      const headers = await connection.headersFor(context);
      return call(endpoint, args as Json, headers, context.signal, maxResponseBytes);
    });
  });
}

function leaveOut(what: string, why: unknown): void {
  warn("TOOLBAY_OPENAPI", oneLine(`The OpenAPI ${what} is left out. ${messageOf(why)}`.slice(0, 1000)));
}

/** What `make` gives, or nothing and a warning. */
function usable<T>({ operation: { method, path } }: Listed, make: () => T): T | undefined {
  try {
    return make();
  } catch (error) {
    leaveOut(`operation ${method} ${path}`, error);
    return undefined;
  }
}

/** The schema is compiled here, since a bad one would spoil a whole runtime. */
function checkedInput(document: Json, listed: Listed, connection: Connection) {
  const { method, path } = listed.operation;
  if (method === "TRACE") throw new Error("A TRACE would echo the app's credentials.");
  checkTemplate(path);
  const input = inputOf(document, listed, connection);
  const json = boundedJson(input.schema) as string;
  native().schemas.compile(json, false, "Its schema");
  return { ...input, schema: JSON.parse(json) as Json };
}

function define({ operation, definition }: Listed, input: Schema, options: OpenApiToolsOptions, run: Run): Tool {
  const { name, method, path, deprecated } = operation;
  const { needsApproval = !isRead(method) } = options;
  const texts = new Set([definition.summary, definition.description].flatMap((text) => stringOf(text)?.trim() || []));
  const description = `${deprecated ? "Deprecated. " : ""}${[...texts].join("\n\n") || `${method} ${path}`}`;
  const imported = { name, description, input, annotations: annotationsOf(method), run };
  return importedTool(imported, { ...options, needsApproval }, { operation });
}

function annotationsOf(method: string): Annotations {
  if (isRead(method)) return { readOnly: true };
  if (method === "DELETE") return { readOnly: false, destructive: true, idempotent: true };
  return { readOnly: false, ...(method === "PUT" && { idempotent: true }) };
}

/** Asks for JSON where the operation has it. */
function acceptOf({ definition }: Listed): string | undefined {
  const successes = Object.entries(objectOf(definition.responses)).filter(([status]) => status.startsWith("2"));
  const types = successes.flatMap(([, answer]) => (isObject(answer) ? Object.keys(objectOf(answer.content)) : []));
  const json = types.find((type) => /^[\w.+/-]+$/.test(type) && JSON_TYPE.test(type));
  return json || types.length === 0 ? `${json ?? "application/json"}, */*;q=0.8` : undefined;
}

async function call(
  endpoint: Endpoint,
  input: Json,
  headers: Headers,
  signal: AbortSignal,
  maxBytes: number,
): Promise<Ending> {
  try {
    return send(writeRequest(endpoint, input, headers), signal, maxBytes);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const message = `Invalid arguments: ${error.key}: ${error.message}. No request was sent.`;
    return failure("invalid_input", message);
  }
}
