import { component } from "../define/component.js";
import { inspectComponent } from "../environments/load-component.js";
import { oneLine, table } from "../shared/terminal.js";
import { type Command, expectArguments, expectFile, type Flags } from "./command.js";

interface Inspection {
  readonly tool?: { readonly name: string; readonly description: string; readonly [field: string]: unknown };
  readonly imports: readonly string[];
  readonly exports: readonly string[];
  readonly grants: readonly (keyof typeof GRANTS)[];
  readonly problem?: string;
}

const GRANTS = {
  filesystem: "wasmEnv({ filesystem, workspaceDir, secrets })",
  network: "wasmEnv({ network })",
  transaction: "wasmEnv({ transaction: { state, undo, effects } })",
  model: "wasmEnv({ model: true })",
  sockets: "never granted: only HTTP can be",
};

export const flags: Flags = {};

export const run: Command["run"] = async (invocation) => {
  const [file = ""] = expectArguments(invocation, "FILE.wasm");
  const inspection = await inspectComponent<Inspection>(component(expectFile(file)), "inspect");
  return { json: inspection, text: describe(inspection), failed: inspection.problem !== undefined };
};

function describe({ tool, imports, exports, grants, problem }: Inspection): string {
  const fields = ["input", "output", "options", "annotations"].filter((field) => tool?.[field] !== undefined);
  const definition = tool && [
    ["name", tool.name],
    ["description", tool.description],
    ...fields.map((field) => [field, JSON.stringify(tool[field])]),
  ];
  const sections = [
    section("Tool", definition ?? [problem ? "unknown" : "It doesn't describe itself: define it with tool()."]),
    section("Imports", imports),
    section("Exports", exports),
    section(
      "Grants that its imports could use",
      grants.map((grant) => [grant, GRANTS[grant]]),
    ),
  ];
  return [...sections, ...(problem ? [`Problem\n  ${oneLine(problem)}`] : [])].join("\n\n");
}

function section(heading: string, rows: readonly (string | string[])[]): string {
  return `${heading}\n${table((rows.length > 0 ? rows : ["none"]).map((row) => ["", row].flat()))}`;
}
