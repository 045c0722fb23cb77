// The runner: Toolbay's own code in the guest, which finds a module's tools, describes them and runs their calls. It shares
// the guest with a stranger's code, so the host relies on none of it. `scripts/bundle.mjs` builds it into one file, which is
// also what the module gets for `toolbay` and `toolbay/define`.

import { reportIssues } from "../../../runtime/bridge/report.js";
import { revive } from "../../../schemas/validator.js";
import { serialize } from "../../../values/serialize.js";
import { type Configuration, PROTOCOL } from "../protocol.js";
import { Call } from "./call.js";
import { describeTool } from "./describe.js";
import { engine } from "./engine.js";
import { explain } from "./errors.js";
import { reportText } from "./report.js";
import { exporters } from "./substitutes/peer.js";
import { type EntryModule, type ExportedTool, findTools } from "./tools.js";
import { warmUp } from "./warm-up.js";

export { ToolbayError } from "../../../define/errors.js";
export * from "../../../define/index.js";

engine.explain = explain;

/** With no `peers`, the host has the tools' schemas already. */
export function serve(modules: readonly EntryModule[], peers: Record<string, unknown> | undefined): void {
  const tools = findTools(modules);
  Object.assign(exporters, peers);
  engine.register({
    describe() {
      const described = Array.from(tools, ([name, tool]) => describeTool(name, tool, peers !== undefined));
      return serialize({ protocol: PROTOCOL, tools: described }).json ?? "";
    },
    warmUp: () => Promise.all(Array.from(tools.values(), warmUp)),
    run(inputJson, configurationJson, deadlineAtMs) {
      const { export: name, options, revivals, caller } = JSON.parse(configurationJson) as Configuration;
      const [tool, input] = [tools.get(name) as ExportedTool, revive(JSON.parse(inputJson), revivals)];
      return caller ? new Call(tool, caller, deadlineAtMs).run(input, options) : parse(tool, input);
    },
  });
}

async function parse({ validateInput }: ExportedTool, input: unknown): Promise<string> {
  const verdict = (await validateInput?.(input)) ?? { value: input };
  return reportText(verdict.issues ? reportIssues(verdict.issues) : [serialize(verdict.value).json]);
}
