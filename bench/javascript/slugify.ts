import { tool } from "toolbay/define";
import { z } from "zod";

export const slugify = tool({
  name: "slugify",
  description: "Make a slug of a text.",
  input: z.object({ text: z.string().min(1), waitMs: z.int().optional() }),
  execute: async ({ text, waitMs }) => {
    if (waitMs) await new Promise((resolve) => setTimeout(resolve, waitMs));
    return text.toLowerCase().replace(/\W+/g, "-");
  },
});
