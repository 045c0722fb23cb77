import type { Environment, PlacedTool } from "../../define/environment.js";
import { localPath } from "../../runtime/local-path.js";
import { lazyEnvironment } from "./lazy.js";
import { looksLikeFile, type ProcessEnvOptions, packageOf, readProcessOptions } from "./settings.js";

export interface PythonEnvOptions extends ProcessEnvOptions {
  /** The interpreter that makes the venv: a command or a path. `python3` by default. */
  readonly python?: string | undefined;
}

const NAME = /^[a-z\d](?:[\w.-]*[a-z\d])?$/i;
const VERSION = /^(?:\d+!)?\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?(?:\+[a-z\d]+(?:\.[a-z\d]+)*)?$/;
const MODULE = /^[\p{L}_][\p{L}\d_]*(?:\.[\p{L}_][\p{L}\d_]*)*$/u;

/** Runs a Python package's tools at its exact version, in a venv and in child processes. It is not a sandbox. */
export function pythonEnv(options: PythonEnvOptions): Environment {
  const settings = readProcessOptions("pythonEnv", options, {
    python: [(value) => typeof value === "string" && value !== "", "a command or a path"],
  });
  const { python = process.platform === "win32" ? "python" : "python3" } = options;
  const interpreter = /[/\\]/.test(python) ? localPath(python) : python;
  return lazyEnvironment("pythonEnv", check, async () =>
    (await import("./install/pip.js")).pythonHost(settings, interpreter),
  );
}

function check(tool: PlacedTool): void {
  const { package: name, version, entry } = packageOf("pythonEnv", tool);
  if (!MODULE.test(entry)) {
    const advice = "An npm package runs in nodeEnv().";
    throw new Error(`pythonEnv() needs a module such as "my_tools.text", not ${JSON.stringify(entry)}. ${advice}`);
  }
  if (!NAME.test(name)) throw new Error(`${JSON.stringify(name)} is not the name of a Python package.`);
  if (!VERSION.test(version) || looksLikeFile(version)) {
    throw new Error(
      `${JSON.stringify(version)} is not one exact Python version in its normal form, such as "1.2.0rc1".`,
    );
  }
}
