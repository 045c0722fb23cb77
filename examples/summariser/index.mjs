// A tool that reads a document through its own requests to the model, so the conversation gets only the summary.

import { readFile } from "node:fs/promises";
import { defineTool } from "toolbay";
import { Agent } from "toolbay/agent";
import { z } from "zod";
import { chooseModel } from "../agent/model.mjs";

const summarise = defineTool({
  name: "summarise_document",
  description: "Summarises one of the shop's documents, a line for each section.",
  input: z.object({ document: z.enum(["handbook"]) }),
  async execute({ document }, ctx) {
    const text = await readFile(new URL(`./${document}.md`, import.meta.url), "utf8");
    const sections = text.split(/^(?=## )/m).slice(1);
    const lines = [];
    for (const [at, section] of sections.entries()) {
      await ctx.emit("progress", { section: at + 1, of: sections.length });
      const answer = await ctx.model({
        system: "Summarise this section in one short sentence.",
        messages: [{ role: "user", content: section }],
      });
      lines.push(answer.text);
    }
    return lines.join("\n");
  },
});

const agent = new Agent({ model: await chooseModel(new URL("./recording.json", import.meta.url)), tools: [summarise] });

const stream = agent.stream("What does a new colleague need to know from the handbook?");
for await (const event of stream) {
  if (event.type === "tool_event") console.log(`[${event.kind} ${JSON.stringify(event.data)}]`);
  if (event.type === "tool_result") console.log(`\nThe tool's result:\n${event.content}\n`);
  if (event.type === "text") process.stdout.write(event.text);
}
const { messages } = await stream.result;
console.log(`\n\nThe conversation has ${messages.length} messages. The tool's own requests are not among them.`);
await agent.close();
