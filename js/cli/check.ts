import { native } from "../native/index.js";
import { internalsOf } from "../runtime/internals.js";
import type { ProviderName } from "../runtime/provider-types.js";
import { oneLine } from "../shared/terminal.js";
import { type Command, expectArguments, type Flags, UsageError, valueFlags } from "./command.js";
import { withRuntime } from "./module.js";

interface Finding {
  readonly path: string;
  readonly message: string;
}

interface ToolReport {
  readonly name: string;
  readonly bytes: number;
  readonly refused: readonly Finding[];
  readonly lost: readonly Finding[];
  readonly changed: readonly Finding[];
  readonly missingDescriptions: readonly string[];
}

interface Report {
  readonly provider: ProviderName;
  readonly strict: boolean;
  readonly ok: boolean;
  readonly bytes: number;
  readonly refused: readonly string[];
  readonly tools: readonly ToolReport[];
}

export const flags: Flags = { ...valueFlags("provider"), strict: { type: "boolean" } };

export const run: Command["run"] = async (invocation) => {
  const [module = ""] = expectArguments(invocation, "MODULE");
  const chosen = invocation.values.provider;
  const known: ProviderName[] = JSON.parse(native().providers.list());
  const providers = known.filter((provider) => chosen === undefined || provider === chosen);
  if (providers.length === 0) {
    throw new UsageError(`There is no provider ${JSON.stringify(chosen)}. There are ${known.join(", ")}.`);
  }

  const reports = await withRuntime(module, (runtime) =>
    providers.map(
      (provider) => internalsOf(runtime).tools.check(provider, invocation.switches.has("strict")) as Report,
    ),
  );
  const refusing = reports.filter((report) => !report.ok).map((report) => report.provider);
  const verdict = refusing.length > 0 ? `Refused for ${refusing.join(", ")}.` : "Nothing would be refused.";
  // Descriptions are the same for every provider.
  const sections = [...reports.map(describeProvider), describeMissing(reports[0]?.tools ?? []), [verdict]];
  const text = sections.filter((lines) => lines.length > 0).map((lines) => lines.map(oneLine).join("\n"));
  return { json: reports, text: text.join("\n\n"), failed: refusing.length > 0 };
};

function describeProvider({ provider, strict, bytes, refused, tools }: Report): string[] {
  return [
    `${provider}${strict ? " (strict)" : ""}: ${bytes} bytes`,
    ...refused.map((reason) => `  refused  ${reason}`),
    ...tools.flatMap((tool) => [
      `  ${tool.name}${tool.refused.length > 0 ? "" : `: ${tool.bytes} bytes`}`,
      ...(["refused", "lost", "changed"] as const).flatMap((kind) =>
        grouped(tool[kind]).map((finding) => `    ${kind.padEnd(7)}  ${finding}`),
      ),
    ]),
  ];
}

/** One line for each message, with all the paths that it applies to. */
function grouped(findings: readonly Finding[]): string[] {
  const byMessage = new Map<string, string[]>();
  for (const { path, message } of findings) {
    const paths = byMessage.get(message) ?? [];
    byMessage.set(message, paths);
    paths.push(path);
  }
  return [...byMessage].map(([message, paths]) =>
    paths.some(Boolean) ? `${paths.map((path) => path || "(root)").join(", ")}: ${message}` : message,
  );
}

function describeMissing(tools: readonly ToolReport[]): string[] {
  const lines = tools
    .filter((tool) => tool.missingDescriptions.length > 0)
    .map((tool) => `  ${tool.name}: ${tool.missingDescriptions.map((path) => path || "(the tool)").join(", ")}`);
  return lines.length > 0 ? ["Missing descriptions", ...lines] : [];
}
