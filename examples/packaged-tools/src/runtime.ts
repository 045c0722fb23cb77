import { readFile, stat } from "node:fs/promises";
import { ToolError, tool } from "toolbay/define";
import { z } from "zod";

export const readText = tool({
  name: "read_text",
  description: "Read a UTF-8 text file.",
  input: z.object({ path: z.string().min(1).describe("The file, relative to the working directory.") }),
  output: z.string(),
  options: z.object({ maxBytes: z.int().positive().default(10_000_000).describe("Larger files are refused.") }),
  annotations: { readOnly: true },
  run: async ({ path }, { options, signal, finish }) => {
    const file = await stat(path);
    if (!file.isFile()) throw ToolError.failed(`${path} is not a file.`);
    if (file.size > options.maxBytes) throw ToolError.failed(`${path} is larger than ${options.maxBytes} bytes.`);
    await finish(await readFile(path, { encoding: "utf8", signal }));
  },
});
