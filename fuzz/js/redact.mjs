// `redact` masks a credential wherever it is in a text, and leaves a value of the same shape.

import assert from "node:assert/strict";
import { createRuntime, defineTool, redact } from "toolbay";
import { textsIn } from "./invariants.mjs";

const TOKEN = `ghp_${"aB3".repeat(12)}`;
const give = defineTool({ name: "give", execute: (_, { locals }) => locals });
const runtime = createRuntime({ tools: [give], onToolResult: redact() });

export async function fuzz(bytes) {
  const texts = textsIn(bytes).flatMap((text, index, all) => [text, `${text} ${TOKEN} ${all[index + 1] ?? ""}`]);
  const { status, value, content } = await runtime.call({ name: "give" }, { locals: { texts } });
  assert.equal(status, "ok", content);
  assert.equal(value.texts.length, texts.length);
  for (const text of [content, ...value.texts]) assert.ok(!text.includes(TOKEN.slice(4)), text);
}

export const close = () => runtime.close();
