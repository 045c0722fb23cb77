// An OpenAPI document on one line, and then arguments. No request is sent.

import assert from "node:assert/strict";
import { openApiTools } from "toolbay/openapi";
import { valuesIn } from "./invariants.mjs";
import { assertUsable } from "./third-party.mjs";

export async function fuzz(bytes) {
  const [first, ...inputs] = `${bytes}`.split("\n");
  const [document] = valuesIn(first);
  // A string would be a file's path.
  if (typeof document !== "object") return;
  const tools = await openApiTools(document, { baseUrl: "http://127.0.0.1:1" }).catch((error) => {
    assert.equal(error.name, "ToolbayError", error);
    return [];
  });
  await assertUsable(tools, inputs);
}
