// A server's pattern accepts whatever JavaScript's reading of it does, with the `u` flag or without.

import assert from "node:assert/strict";
import { runInNewContext } from "node:vm";
import { createRuntime } from "toolbay";
import { textsIn } from "./invariants.mjs";
import { listedByServer } from "./third-party.mjs";

/** For each text, whether every reading matches it, or none. `undefined` where they differ. */
const VERDICTS = `
  const readings = ["u", ""].flatMap((flags) => { try { return [new RegExp(pattern, flags)]; } catch { return []; } });
  readings.length === 0 ? [] : texts.map((text) => {
    const [first, second = first] = readings.map((reading) => reading.test(text));
    return first === second ? first : undefined;
  });`;

export async function fuzz(bytes) {
  const texts = textsIn(bytes).filter((text) => text.length < 60);
  const pattern = texts[bytes.length % texts.length] ?? "";
  const inputSchema = { type: "object", properties: { text: { type: "string", pattern } } };
  const tools = await listedByServer({ inputSchema });
  const runtime = createRuntime({ tools, repair: false, onToolCall: () => ({ action: "deny" }) });
  const isEnforced =
    "pattern" in runtime.tools.list().find(({ name }) => name === "theirs").inputSchema.properties.text;
  for (const [index, matches] of runInNewContext(VERDICTS, { pattern, texts }).entries()) {
    const { status, content } = await runtime.call({ name: "theirs", arguments: { text: texts[index] } });
    const shown = `${JSON.stringify([pattern, texts[index]])}: ${content}`;
    if (matches !== undefined) assert.equal(status === "denied", matches || !isEnforced, shown);
  }
  await runtime.close();
}
