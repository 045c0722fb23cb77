// A reader's project: Toolbay and the libraries installed, with a folder for each page's snippets.

import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { buildSync, transformSync } from "esbuild";
import { built } from "../library.js";
import { BIN, root, writeFiles } from "../runtime.js";
import { freePorts } from "../servers.js";
import { filesIn, manual, read } from "./markdown.js";
import { APP, folderOf, type Module, modulesOf } from "./modules.js";
import { SCENES } from "./scenes.js";

export interface Project {
  readonly folder: string;
  readonly modules: readonly Module[];
  /** For its programs. It has no key of the user's, and Node can connect only to loopback. */
  readonly env: Readonly<Record<string, string | undefined>>;
  remove(): void;
}

/** `my-tools`: the example's tool, with the package.json that the page on packaging shows. */
async function installLibrary(folder: string): Promise<void> {
  const page = manual.find(({ path }) => path === "docs/guides/packaging.md");
  writeFiles(folder, {
    "package.json": page?.snippets.find(({ language }) => language === "json")?.code ?? "",
    "dist/runtime.js": transformSync(read("examples/packaged-tools/src/runtime.ts"), { loader: "ts" }).code,
  });
  await built(folder);
}

export async function createProject(): Promise<Project> {
  const outer = realpathSync(mkdtempSync(join(tmpdir(), "toolbay-manual-")));
  const folder = join(outer, "project");
  const bin = join(folder, "node_modules/.bin");
  mkdirSync(bin, { recursive: true });
  symlinkSync(join(root, "node_modules"), join(outer, "node_modules"));
  symlinkSync(root, join(folder, "node_modules/toolbay"));
  await installLibrary(join(folder, "node_modules/my-tools"));

  const programs = {
    npx: `sh -c '[ "$1" != --no ] || shift; exec "$@"' npx "$@"`,
    toolbay: `"${process.execPath}" "${BIN}" "$@"`,
    esbuild: `"${join(root, "node_modules/.bin/esbuild")}" "$@"`,
  };
  for (const [name, command] of Object.entries(programs))
    writeFileSync(join(bin, name), `#!/bin/sh\nexec ${command}\n`, { mode: 0o755 });

  const modules = manual.flatMap(modulesOf);
  cpSync(join(root, APP), join(folder, "app"), { recursive: true });
  writeFiles(folder, {
    "package.json": { type: "module" },
    ".curlrc": 'fail\nsilent\nshow-error\nnoproxy = "*"\n',
    ...Object.fromEntries(modules.map(({ name, snippet, source }) => [`${name}.${snippet.language}`, source])),
  });
  for (const page of manual) writeFiles(join(folder, folderOf(page)), SCENES[page.path]?.files ?? {});
  const env = {
    PATH: bin + delimiter + process.env.PATH,
    HOME: process.env.HOME,
    CURL_HOME: folder,
    NODE_OPTIONS: `--import=${pathToFileURL(join(folder, "app/offline.js"))}`,
    OPENAI_AGENTS_DISABLE_TRACING: "1",
    PYTHONDONTWRITEBYTECODE: "1",
  };
  return { folder, modules, env, remove: () => rmSync(outer, { recursive: true, force: true }) };
}

/** The project's sources, from its folder. */
export function sourcesOf({ modules }: Project): string[] {
  const preludes = filesIn(APP, ".ts").map((name) => `app/${name}`);
  return [...preludes, ...modules.map(({ name, snippet }) => `${name}.${snippet.language}`)];
}

/** Puts JavaScript beside each TypeScript source. The ports that snippets name become free ones. */
export async function compile(project: Project): Promise<void> {
  const named = ["8080", "8787", "8808"];
  const free = await freePorts(named.length);
  const { outputFiles } = buildSync({
    absWorkingDir: project.folder,
    entryPoints: sourcesOf(project).filter((path) => path.endsWith(".ts")),
    outdir: ".",
    outbase: ".",
    target: "node20",
    sourcemap: "inline",
    write: false,
  });
  for (const { path, text } of outputFiles)
    writeFileSync(
      path,
      text.replace(/(?<=port: |127\.0\.0\.1:)[1-9]\d+/g, (port) => String(free[named.indexOf(port)] ?? 0)),
    );
}
