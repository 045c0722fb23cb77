// Gets the exact version of an npm package for `nodeEnv`.

import { existsSync } from "node:fs";
import { mkdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { TOOL } from "../../../define/brand.js";
import { environmentError, type PlacedTool } from "../../../define/environment.js";
import { messageOf } from "../../../define/errors.js";
import type { BoundWork } from "../../../define/types.js";
import { findPackage } from "../../../packaged/load.js";
import { readManifest } from "../../../packaged/manifest.js";
import { sha256 } from "../../../shared/hash.js";
import { ProcessHost } from "../process/host.js";
import type { ProcessSettings } from "../settings.js";
import { installOnce } from "./cache.js";
import { ownFile, runCommand } from "./command.js";

/** Every setting that would change what is installed, or where, is spelt out: the user's own config must not decide it. */
const NPM_FLAGS = [
  "--global=false",
  "--location=project",
  "--workspaces=false",
  "--dry-run=false",
  "--package-lock-only=false",
  "--install-links=false",
  "--install-strategy=hoisted",
  "--legacy-peer-deps=false",
  "--audit=false",
  "--fund=false",
  "--update-notifier=false",
  "--fetch-retries=1",
  "--fetch-retry-mintimeout=1000",
  "--loglevel=error",
  "--color=false",
];
/** What `npm run` leaves in the app's environment about the app's own project. */
const PROJECT_CONFIG =
  /^npm_config_(?:local_prefix|workspace|include_workspace_root|omit|(?:dangerously_allow_all|allow)_scripts)$/i;

const workOf = (tool: PlacedTool): BoundWork => tool[TOOL].work as BoundWork;

export function nodeHost(settings: ProcessSettings): ProcessHost {
  return new ProcessHost(settings, {
    keyOf(tool) {
      const { implementation, from } = workOf(tool);
      return JSON.stringify([implementation.package, implementation.version, from]);
    },
    async install(tool, signal) {
      const child = ownFile("dist/environments/remote/process/node-child.js");
      const folder = appsCopy(workOf(tool), settings) ?? (await install(workOf(tool), settings, signal));
      // Bun would obey a `.env` and a `bunfig.toml` in the folder that it starts in, and a model may write the workspace.
      const args = [child, folder, settings.workspace];
      return { path: folder, command: process.execPath, args, cwd: dirname(child) };
    },
  });
}

/** Unless told where to get it, the app's own copy of that very version is used in place of a registry's package. */
function appsCopy({ implementation, from }: BoundWork, { packages, registry }: ProcessSettings): string | undefined {
  if (registry !== undefined || packages.has(implementation.package)) return undefined;
  try {
    return findPackage(implementation, from).folder;
  } catch {
    return undefined;
  }
}

async function install({ implementation }: BoundWork, settings: ProcessSettings, signal: AbortSignal): Promise<string> {
  const { package: name, version } = implementation;
  const { registry, installScripts } = settings;
  const label = `${name}@${version}`;
  const file = settings.packages.get(name);
  const unavailable = (problem: string, cause: unknown): Error =>
    environmentError(
      "package_unavailable",
      `${label} can't be installed from ${file ?? "the registry"}: ${problem}`,
      cause,
    );
  const tarball =
    file === undefined
      ? undefined
      : await readFile(file).catch((error: unknown) => {
          throw unavailable(`${messageOf(error)}. It must be a tarball, as npm pack makes.`, error);
        });
  const toolbay = dirname(ownFile("package.json"));
  const checksum = tarball && sha256(tarball);
  const platform = [process.platform, process.arch, process.versions.modules];
  const source = registry ?? process.env.npm_config_registry;

  const build = async (folder: string): Promise<void> => {
    if (tarball) await writeFile(join(folder, "package.tgz"), tarball);
    // The name and the version are only ever fields of a package.json, never arguments.
    await withOwnToolbay(folder, toolbay, { [name]: tarball ? "file:package.tgz" : version }, () =>
      npmInstall(folder, settings, signal).catch((error: unknown) => {
        throw unavailable(summarize(error), error);
      }),
    );
    const found = readManifest(join(folder, "node_modules", name));
    if (found?.name === name && found.version === version) return;
    const problem = `${file ?? "the registry"} gave ${String(found?.name)}@${String(found?.version)}`;
    throw environmentError("version_mismatch", `The tool was built for ${label}, but ${problem}.`);
  };
  const inputs = [label, checksum, source, installScripts, toolbay, platform];
  return installOnce({ kind: "npm", label, inputs, product: join("node_modules", name), build }, signal);
}

/**
 * Whichever version of Toolbay a package asks for, it gets the app's copy. npm is shown an empty stand-in, which it has
 * nothing to fetch or build for, and the real one takes its place afterwards.
 */
async function withOwnToolbay(
  folder: string,
  toolbay: string,
  wanted: object,
  run: () => Promise<unknown>,
): Promise<void> {
  const standIn = join(folder, "toolbay");
  await mkdir(standIn);
  await writeFile(
    join(standIn, "package.json"),
    JSON.stringify({ name: "toolbay", version: readManifest(toolbay)?.version }),
  );
  // npm crashes on a peer that is a link which it has yet to make, as it does if the package's name sorts after ours.
  await mkdir(join(folder, "node_modules"));
  await symlink(standIn, join(folder, "node_modules/toolbay"), "junction");
  const dependencies = { ...wanted, toolbay: `file:${standIn}` };
  await writeFile(
    join(folder, "package.json"),
    JSON.stringify({ private: true, dependencies, overrides: { toolbay: "$toolbay" } }),
  );
  await run();
  await rm(standIn, { recursive: true });
  await symlink(toolbay, standIn, "junction");
}

function npmInstall(cwd: string, { registry, installScripts }: ProcessSettings, signal: AbortSignal): Promise<string> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !PROJECT_CONFIG.test(key)));
  // Unlike an argument, a variable isn't shown to other users, and the URL may hold a login.
  if (registry !== undefined) env.npm_config_registry = env.NPM_CONFIG_REGISTRY = registry;
  // npm 12 runs no script without this. As a flag, an npm that doesn't know it could refuse it.
  if (installScripts) env.npm_config_dangerously_allow_all_scripts = "true";
  const args = ["install", `--ignore-scripts=${!installScripts}`, ...NPM_FLAGS];
  return runCommand([...npm(), ...args], { cwd, env, signal });
}

/** The npm that came with this Node, or else the one on the PATH. */
function npm(): [string, ...string[]] {
  const beside = ["../lib/node_modules", "node_modules"].map((modules) =>
    join(dirname(process.execPath), modules, "npm/bin/npm-cli.js"),
  );
  const script = beside.find(existsSync);
  return script ? [process.execPath, script] : ["npm"];
}

/** npm's first lines say what went wrong. The error's cause has the rest. */
function summarize(error: unknown): string {
  const lines = messageOf(error)
    .replace(/^npm (?:error|ERR!) ?/gm, "")
    .split("\n");
  return lines
    .filter((line) => /\S/.test(line) && !/complete log/.test(line))
    .slice(0, 4)
    .join("; ");
}
