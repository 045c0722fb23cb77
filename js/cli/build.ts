import { realpathSync, statSync } from "node:fs";
import { build } from "../packaged/build/index.js";
import { oneLine } from "../shared/terminal.js";
import { expectArguments, type Flags, type Invocation, type Output, UsageError } from "./command.js";

export const flags: Flags = {};

export async function run(invocation: Invocation): Promise<Output> {
  const [folder = "."] = expectArguments(invocation, "[DIR]");
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new UsageError(`There is no folder ${folder}.`);
  // The library's code, and its schema library's exporter, see the same folder as under `npm run build`.
  process.chdir(folder);
  const report = await build(realpathSync("."));
  const lines = [
    ...report.entries.map(
      ({ files, tools }) => `Wrote ${files.join(", ")} with ${tools.map((tool) => tool.export).join(", ")}.`,
    ),
    ...report.warnings.map((warning) => `Warning: ${warning}`),
  ];
  return { json: report, text: lines.map(oneLine).join("\n") };
}
