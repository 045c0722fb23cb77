import type { Environment, PlacedTool } from "../../define/environment.js";
import { isNpmExport } from "../../define/placement.js";
import { NPM_VERSION } from "../../packaged/manifest.js";
import { lazyEnvironment } from "./lazy.js";
import { looksLikeFile, type ProcessEnvOptions, packageOf, readProcessOptions } from "./settings.js";

export type NodeEnvOptions = ProcessEnvOptions;

const NAME = /^(?=.{1,214}$)(?:@[a-z\d][\w.-]*\/)?[a-z\d][\w.-]*$/i;

/** Runs packaged JavaScript tools at their exact version, in child processes that can be killed. It is not a sandbox. */
export function nodeEnv(options: NodeEnvOptions): Environment {
  const settings = readProcessOptions("nodeEnv", options);
  return lazyEnvironment("nodeEnv", check, async () => (await import("./install/npm.js")).nodeHost(settings));
}

function check(tool: PlacedTool): void {
  const { package: name, version, entry } = packageOf("nodeEnv", tool);
  if (!isNpmExport(entry)) {
    const advice = "A Python module runs in pythonEnv().";
    throw new Error(`nodeEnv() needs an npm export such as "./runtime", not ${JSON.stringify(entry)}. ${advice}`);
  }
  if (!NAME.test(name)) throw new Error(`${JSON.stringify(name)} is not the name of an npm package.`);
  if (!NPM_VERSION.test(version) || looksLikeFile(version)) {
    throw new Error(`${JSON.stringify(version)} is not one exact npm version, such as "1.2.0".`);
  }
}
