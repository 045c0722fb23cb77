import { createRequire } from "node:module";
import { join } from "node:path";

/** Loads an optional peer, from beside Toolbay or else from the app. */
export function peer<Module>(specifier: string, neededBy: string, install = specifier): Module {
  for (const from of [import.meta.url, join(process.cwd(), "package.json")]) {
    try {
      return createRequire(from)(specifier) as Module;
    } catch (error) {
      if (!["MODULE_NOT_FOUND", "ERR_PACKAGE_PATH_NOT_EXPORTED"].includes((error as { code?: string }).code ?? ""))
        throw error;
    }
  }
  throw new Error(`${neededBy} needs ${install} to describe a schema to a model. Run: npm install ${install}`);
}
