// An operation's input, as the core is given it. What can't be sent is refused before anyone is asked to approve it,
// and a call that waits is never sent by a document that has changed its request.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Schema } from "../define/infer.js";
import { type Json, REQUEST } from "../schemas/extensions.js";
import { sha256 } from "../shared/hash.js";
import { Refusal } from "./refusal.js";
import { type Endpoint, writeRequest } from "./request.js";

/** `server` is the document's choice, if it has one. The app's own `baseUrl` may change, as its credentials do. */
export function contractOf(schema: Json, endpoint: Endpoint, server: URL | undefined): Schema {
  const { method, path, parameters, body } = endpoint;
  const request = JSON.stringify([server, method, path, parameters, body, [...(body?.files ?? [])]]);
  const json = { ...schema, [REQUEST]: sha256(request, "base64url") };
  const validate = (value: unknown): StandardSchemaV1.Result<unknown> => {
    try {
      writeRequest(endpoint, value as Json, undefined);
      return { value };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { issues: [{ path: error.key.split(/(?<=^body)\./), message: error.message }] };
    }
  };
  const standard = { version: 1, vendor: "toolbay", validate, jsonSchema: { input: () => json, output: () => json } };
  return { "~standard": standard };
}
