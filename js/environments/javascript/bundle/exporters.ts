// Some schema libraries need another package to export a JSON Schema, which must then be in the bundle too.
// `js/schemas/export.ts` says which.

import { join, relative, sep } from "node:path";
import { ownPath } from "../../../shared/own-package.js";
import { ancestors } from "../../../shared/paths.js";
import type { Inputs } from "../inputs.js";
import type { Package, Source } from "./packages.js";
import type { Resolver } from "./resolver.js";

/** The exporters that these files may need, by specifier. One that isn't installed is reported once it is asked for. */
export function exportersFor(sources: Iterable<Source>, resolver: Resolver, inputs: Inputs): Map<string, Source> {
  const { packages } = resolver;
  const installed = (name: string): Package | undefined => {
    for (const start of [packages.root.folder, ownPath(), process.cwd()]) {
      for (const ancestor of ancestors(start)) {
        const folder = inputs.realPath(join(ancestor, "node_modules", name));
        if (folder && packages.manifestIn(folder)?.name === name) return packages.at(folder);
      }
    }
    return undefined;
  };
  const exporters = new Map<string, Source>();
  for (const source of sources) {
    const specifier = exporterFor(source);
    if (specifier === undefined || exporters.has(specifier)) continue;
    const owner = specifier === "zod/v4/core" ? source.package : installed(specifier);
    const found =
      owner && resolver.resolve(specifier, { path: join(owner.folder, "package.json"), package: owner }, "import");
    if (typeof found === "object") exporters.set(specifier, found);
  }
  return exporters;
}

function exporterFor({ path, package: { folder, manifest } }: Source): string | undefined {
  if (manifest.name === "valibot") return "@valibot/to-json-schema";
  if (manifest.name !== "zod") return undefined;
  const [version, parts] = [String(manifest.version), relative(folder, path).split(sep)];
  if (parts.includes("v3") || (version.startsWith("3.") && !parts.some((part) => /^v4|^mini/.test(part)))) {
    return "zod-to-json-schema";
  }
  // Zod Classic has exported by itself since 4.2.
  return parts.includes("mini") || /^(?:3|4\.[01])\./.test(version) ? "zod/v4/core" : undefined;
}
