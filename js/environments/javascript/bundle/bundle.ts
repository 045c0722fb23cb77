// Bundles a module with the runner, into one script for the engine. It runs none of the module's code.

import { join } from "node:path";
import { decode } from "@jridgewell/sourcemap-codec";
import { type BuildFailure, build, type Message } from "esbuild";
import { oneLine } from "../../../shared/terminal.js";
import { type Answer, Inputs } from "../inputs.js";
import type { LineTable } from "../line-table.js";
import type { Target } from "../target.js";
import { exportersFor } from "./exporters.js";
import { COMPUTED, Files } from "./files.js";
import type { Package, Source } from "./packages.js";
import { Resolver } from "./resolver.js";

export interface Bundle {
  readonly code: string;
  readonly lines: LineTable;
  /** All that it learnt from the file system. */
  readonly answers: readonly Answer[];
}

const SHOWN_ERRORS = 5;

export async function bundle(target: Target): Promise<Bundle> {
  const inputs = new Inputs();
  const resolver = new Resolver(target, inputs);
  const files = new Files(resolver, inputs);
  const { root } = resolver.packages;
  const entries = target.entries.map(({ path }) => {
    const found = resolver.resolve(path, { path: join(root.folder, "package.json"), package: root }, "import");
    if (typeof found === "object") return found;
    throw new Error(oneLine(`${path} can't be loaded: ${found || "it is empty"}.`));
  });

  const run = async (exporters: ReadonlyMap<string, Source>) => {
    const { outputFiles } = await build({
      stdin: { contents: entryOf(target, [...exporters.keys()]) },
      plugins: [files.plugin([...entries, ...exporters.values()])],
      tsconfigRaw: { compilerOptions: resolver.tsconfig.compilerOptions },
      bundle: true,
      format: "esm",
      platform: "neutral",
      target: "es2023",
      supported: { "import-meta": false, hashbang: false },
      define: { "process.env.NODE_ENV": '"production"' },
      keepNames: true,
      legalComments: "none",
      sourcemap: "external",
      sourcesContent: false,
      outfile: "bundle.js",
      write: false,
      logLevel: "silent",
      logOverride: { "empty-glob": "error" },
    });
    return outputFiles;
  };

  try {
    let output = await run(new Map());
    const exporters = target.needsSchemas ? exportersFor(files.sources, resolver, inputs) : new Map();
    if (exporters.size > 0) output = await run(exporters);
    const textOf = (end: string): string => output.find(({ path }) => path.endsWith(end))?.text ?? "";
    const lines = lineTable(JSON.parse(textOf(".map")), files, root);
    return {
      code: `const __toolbayLines = ${JSON.stringify(JSON.stringify(lines))};\n${textOf(".js")}`,
      lines,
      answers: inputs.answers(),
    };
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    const shown = errors.slice(0, SHOWN_ERRORS).map((each) => oneLine(explain(each, files).slice(0, 500)));
    throw new Error(shown.join("\n"));
  }
}

/** The runner comes first, so that it can explain what the author's top level throws. */
function entryOf({ entries, needsSchemas }: Target, exporters: readonly string[]): string {
  const imports = [...entries, ...exporters].map((_, index) => `import * as m${index} from "${index}";`);
  const modules = entries.map(({ names }, index) => `{ exports: m${index}, names: ${JSON.stringify(names)} }`);
  const peers = exporters.map((name, index) => `${JSON.stringify(name)}: m${entries.length + index}`);
  return `import { serve } from "toolbay"; ${imports.join(" ")}
    serve([${modules.join(", ")}], ${needsSchemas ? `{ ${peers.join(", ")} }` : "undefined"});`;
}

function explain({ text, location }: Message, files: Files): string {
  const importer = location && files.sourceOf(location.file);
  const place = importer ? `${files.labelOf(importer)}:${location.line}: ` : "";
  const [, quoted] = /^Could not resolve (".*")$/s.exec(text) ?? [];
  const why = importer && quoted && files.refusalOf(importer, quoted.slice(1, -1));
  if (why) return `${place}${quoted} can't be imported: ${why}.`;
  const [, glob] = /^Could not resolve ((?:import|require)\(.*\))$/.exec(text) ?? [];
  if (glob) return `${place}${glob}: ${COMPUTED}. Write out each path.`;
  const [, missing, name] = /^No matching export in "provided:(.*)" for import "(.*)"$/.exec(text) ?? [];
  if (missing) return `${place}${name} can't be imported: the sandbox's ${missing} doesn't have it.`;
  return `${place}${text.replace(/"source:(.*?)(?:(?<=\.[jt]sx?)\.mjs)?"/g, '"$1"')}.`;
}

/** It allows for the line that holds the table itself. */
function lineTable(map: { sources: string[]; mappings: string }, files: Files, root: Package): LineTable {
  const sources = map.sources.map((name) => files.sourceOf(name));
  const stretches: [number, number, number, number][] = [];
  for (const [index, segments] of decode(map.mappings).entries()) {
    for (const [position, [column, at = -1, sourceLine = 0]] of segments.entries()) {
      const source = sources[at];
      const [file, line] = source ? [at, source.package === root ? sourceLine + 1 : 0] : [-1, 0];
      const [, , lastFile, lastLine] = stretches.at(-1) ?? [];
      if (file !== lastFile || line !== lastLine)
        stretches.push([index + 2, position === 0 ? 0 : column + 1, file, line]);
    }
  }
  return { files: sources.map((source) => (source ? files.labelOf(source) : "")), stretches };
}
