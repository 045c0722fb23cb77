import type { ToolListing } from "../runtime/types.js";
import { oneLine } from "../shared/terminal.js";
import { type Command, expectArguments, type Flags } from "./command.js";
import { withRuntime } from "./module.js";

export const flags: Flags = {};

export const run: Command["run"] = async (invocation) => {
  const [module = ""] = expectArguments(invocation, "MODULE");
  const tools = await withRuntime(module, (runtime) => runtime.tools.list());
  return { json: tools, text: tools.map(describe).join("\n") || "The runtime has no tools." };
};

function describe({ name, description, inputSchema, approval, resultTrust }: ToolListing): string {
  const { properties = {}, required = [] } = inputSchema as { properties?: object; required?: string[] };
  const parameters = Object.keys(properties).map((key) => (required.includes(key) ? key : `${key}?`));
  const labels = [
    { always: "needs approval", sometimes: "may need approval", never: "" }[approval],
    resultTrust === "untrusted" ? "untrusted results" : "",
  ].filter(Boolean);
  const heading = `${name}(${parameters.join(", ")})${labels.length > 0 ? `  [${labels.join(", ")}]` : ""}`;
  const lines = description.split(/\r?\n/).filter((line) => line.trim() !== "");
  return [heading, ...lines.map((line) => `    ${line.trim()}`)].map(oneLine).join("\n");
}
