// Makes a venv with the exact version of a Python package, for `pythonEnv`.

import { mkdir, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { environmentError } from "../../../define/environment.js";
import { messageOf } from "../../../define/errors.js";
import type { PackagedImplementation } from "../../../define/types.js";
import { sha256 } from "../../../shared/hash.js";
import { ownVersion } from "../../../shared/own-package.js";
import { ProcessHost } from "../process/host.js";
import type { ProcessSettings } from "../settings.js";
import { installOnce } from "./cache.js";
import { ownFile, runCommand } from "./command.js";

const VENV_PYTHON = process.platform === "win32" ? "venv/Scripts/python.exe" : "venv/bin/python";
const IDENTIFY = "import sys; assert sys.version_info >= (3, 10), sys.version; print(sys.base_prefix, sys.version)";
const HAS_RECENT_PIP = "import pip; assert int(pip.__version__.split('.')[0]) >= 23; print('yes')";
const SITE_PACKAGES = "import sysconfig; print(sysconfig.get_path('purelib'))";
const VERSION_OF =
  "import sys, importlib.metadata as m; print(*(d.version for d in m.distributions(name=sys.argv[1])))";
/** These would make pip install somewhere other than the venv. */
const REDIRECTING_VARIABLES =
  /^(?:PYTHONPATH|PYTHONHOME|PIP_(?:USER|TARGET|PREFIX|ROOT|PYTHON|DRY_RUN|NO_DEPS|NO_BINARY))$/;
/** Files in a project's folder that are not part of its source. */
const IGNORED_FILES = /^(?:\.git|\.venv|\.tox|\.\w+_cache|venv|node_modules|__pycache__|.*\.egg-info)$/;
const MAX_FOLDER_DEPTH = 32;

type Python = (interpreter: string, ...args: string[]) => Promise<string>;

export function pythonHost(settings: ProcessSettings, interpreter: string): ProcessHost {
  return new ProcessHost(settings, {
    keyOf: ({ implementation }) => `${implementation?.package} ${implementation?.version}`,
    async install({ implementation }, signal) {
      const child = ownFile("python/child.py");
      const python = await install(implementation as PackagedImplementation, settings, interpreter, signal);
      // Run as a script, it has its own folder on the path, and not the workspace.
      const args = ["-B", "-u", "-X", "utf8", child, ...Object.keys(settings.variables)];
      return { path: python, command: python, args };
    },
  });
}

/** Gives the interpreter of the venv. */
async function install(
  { package: name, version }: PackagedImplementation,
  { packages, registry, installScripts }: ProcessSettings,
  interpreter: string,
  signal: AbortSignal,
): Promise<string> {
  const label = `${name}==${version}`;
  const location = [...packages].find(([key]) => canonical(key) === canonical(name))?.[1];
  const unavailable = (error: unknown): never => {
    const problem = `${label} can't be installed from ${location ?? "the package index"}: ${summarize(error)}`;
    throw environmentError("package_unavailable", problem, error);
  };
  const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !REDIRECTING_VARIABLES.test(key)));
  // Unlike an argument, a variable isn't shown to other users, and the URL may hold a login.
  if (registry !== undefined) env.PIP_INDEX_URL = registry;
  const python: Python = async (program, ...args) =>
    (await runCommand([program, "-I", "-X", "utf8", ...args], { cwd: process.cwd(), env, signal })).trim();
  const unusable = (error: unknown): never => {
    const problem = `pythonEnv needs Python 3.10 or later, with venv, and ${interpreter} failed: ${summarize(error)}`;
    throw environmentError("start_failed", problem, error);
  };

  const identity = await python(interpreter, "-c", IDENTIFY).catch(unusable);
  const files = location === undefined ? undefined : await snapshot(location).catch(unavailable);
  const build = async (folder: string): Promise<void> => {
    const venv = join(folder, VENV_PYTHON);
    // Giving a venv a pip of its own takes seconds, so the interpreter's is used if it is recent enough.
    const hasPip = await python(interpreter, "-c", HAS_RECENT_PIP).then(Boolean, () => false);
    const pip = (...args: string[]): Promise<string> =>
      hasPip ? python(interpreter, "-m", "pip", "--python", venv, ...args) : python(venv, "-m", "pip", ...args);
    await python(interpreter, "-m", "venv", ...(hasPip ? ["--without-pip"] : []), join(folder, "venv")).catch(unusable);
    await declareOwnToolbay(await python(venv, "-c", SITE_PACKAGES));
    // A build writes into its source, so pip gets a copy.
    const source = join(folder, "source");
    for (const [path, { bytes, mode }] of files ?? []) {
      await mkdir(dirname(join(source, path)), { recursive: true });
      await writeFile(join(source, path), bytes, { mode: mode | 0o600 });
    }
    const flags = ["--quiet", "--no-input", "--disable-pip-version-check", "--retries=1", "--no-user"];
    if (!installScripts) flags.push("--only-binary=:all:");
    const wanted = location === undefined ? label : join(source, basename(location));
    await pip("install", ...flags, "--", wanted).catch(unavailable);
    await rm(source, { recursive: true, force: true });

    const found = await python(venv, "-c", VERSION_OF, name);
    if (found === version) return;
    const problem = `${location ?? "the package index"} gave ${found ? `version ${found}` : "another package"}`;
    throw environmentError("version_mismatch", `The tool was built for ${label}, but ${problem}.`);
  };
  const contents = [...(files ?? [])].map(([path, { bytes }]) => [path, sha256(bytes)]);
  const inputs = [label, contents, env.PIP_INDEX_URL, installScripts, identity, process.platform, process.arch];
  return installOnce({ kind: "python", label, inputs, product: VENV_PYTHON, build }, signal);
}

/** To Python, `My_Tools` and `my-tools` are one package. */
function canonical(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, "-");
}

/** The child brings its own `toolbay`. This keeps pip from fetching one for a package that lists it. */
async function declareOwnToolbay(sitePackages: string): Promise<void> {
  const version = ownVersion().replace(/[-+].*/, "");
  const record = join(sitePackages, `toolbay-${version}.dist-info`);
  await mkdir(record);
  await writeFile(join(record, "METADATA"), `Metadata-Version: 2.1\nName: toolbay\nVersion: ${version}\n`);
}

type Files = Map<string, { readonly bytes: Buffer; readonly mode: number }>;

/** A file, or the files of a project's folder, by their paths from its parent. */
async function snapshot(
  location: string,
  path = basename(location),
  files: Files = new Map(),
  depth = 0,
): Promise<Files> {
  const found = await stat(location);
  if (found.isFile()) return files.set(path, { bytes: await readFile(location), mode: found.mode });
  if (!found.isDirectory()) return files;
  if (depth > MAX_FOLDER_DEPTH) throw new Error(`its folders nest more than ${MAX_FOLDER_DEPTH} deep`);
  for (const name of (await readdir(location)).sort()) {
    if (!IGNORED_FILES.test(name)) await snapshot(join(location, name), join(path, name), files, depth + 1);
  }
  return files;
}

/** Python's and pip's last lines say what went wrong. The error's cause has the rest. */
function summarize(error: unknown): string {
  return messageOf(error)
    .split("\n")
    .filter((line) => /\S/.test(line))
    .slice(-2)
    .join("; ");
}
