// Runs the guests in this folder, each in a sandbox with nothing granted, and prints their events and results.

import { component, createRuntime, tool } from "toolbay";
import { z } from "zod";

// These guests don't describe themselves, so their names and schemas are given here.
const countdown = tool({
  name: "countdown",
  description: "Count down to zero.",
  input: z.object({ from: z.int().min(0) }),
  implementation: component(new URL("./countdown/countdown.wasm", import.meta.url)),
});
const runtime = createRuntime({ tools: [countdown] });
runtime.on("tool_event", ({ kind, data }) => console.log(`  ${kind} ${JSON.stringify(data)}`));

/** @param {string} name @param {object} input */
async function show(name, input) {
  console.log(name, JSON.stringify(input));
  const { status, value, content } = await runtime.call({ name, arguments: input });
  console.log(`  ${status}: the app gets ${JSON.stringify(value)}, and the model gets ${content}`);
}

await show("countdown", { from: 3 });

if (process.argv.includes("--python")) {
  const { pythonGuest } = await import("../../scripts/build-guests.mjs");
  const wordCount = tool({
    name: "word_count",
    description: "Count the words in a text.",
    input: z.object({ text: z.string() }),
    implementation: component(pythonGuest("wordCount")),
  });
  runtime.tools.register(wordCount);
  await show("word_count", { text: "To be or not to be" });
}
await runtime.close();
