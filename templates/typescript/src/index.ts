import { defineTool } from "toolbay/define";
import { z } from "zod";

export const countWords = defineTool({
  name: "my_tool",
  description: "Counts the words in a text.",
  input: z.object({ text: z.string().describe("The text to count the words of.") }),
  output: z.object({ words: z.int() }),
  annotations: { readOnly: true },
  execute: ({ text }) => ({ words: text.match(/\S+/g)?.length ?? 0 }),
});
