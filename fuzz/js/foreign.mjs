// An MCP server's schema. The input is the schema on one line, and then arguments.

import { valuesIn } from "./invariants.mjs";
import { assertUsable, listedByServer } from "./third-party.mjs";

export async function fuzz(bytes) {
  if (bytes.length > 20_000) return;
  const [first, ...inputs] = `${bytes}`.split("\n");
  const [inputSchema] = valuesIn(first);
  await assertUsable(await listedByServer({ inputSchema, outputSchema: inputSchema }), inputs);
}
