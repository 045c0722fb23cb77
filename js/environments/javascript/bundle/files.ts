// The plug-in through which esbuild gets every file. It gives esbuild no real path or folder, so esbuild has nowhere to look
// for a tsconfig.json, a source map or the matches of a glob, and the bundle doesn't say where the app is.

import { isBuiltin } from "node:module";
import { dirname, extname, isAbsolute, join, relative, resolve, sep } from "node:path";
import type { OnLoadResult, OnResolveArgs, OnResolveResult, Plugin } from "esbuild";
import { ownPath } from "../../../shared/own-package.js";
import { ancestors } from "../../../shared/paths.js";
import { type Inputs, MAX_SOURCE_BYTES } from "../inputs.js";
import { NODE_MODULES } from "../node-modules.js";
import type { Source } from "./packages.js";
import { LOADERS, type Resolver } from "./resolver.js";

/** esbuild writes a namespace and a colon before each path. */
const SOURCE = "source";
const PROVIDED = "provided";
export const COMPUTED = "an import whose path is computed can't be bundled";
const RUNNER = "dist/sandbox/runner.js";
/**
 * Each file's folder, as far as esbuild knows. It expands a glob such as `import("../" + name)` by itself, and finds nothing
 * from here. One that climbs all the way out fails too, since only this plug-in's files are ever loaded.
 */
const NOWHERE_DEPTH = 256;
const NOWHERE = resolve("/toolbay-nowhere", "x/".repeat(NOWHERE_DEPTH));
/** esbuild takes a file's last such comment, and reads nothing for this one. */
const NO_SOURCE_MAP = Buffer.from("\n//# sourceMappingURL=data:application/json,%7B%7D\n");

export class Files {
  /** What has been imported so far, by the name that esbuild knows it by. */
  readonly #sources = new Map<string, Source>();
  readonly #names = new Map<string, string>();
  readonly #refusals = new Map<string, string>();
  readonly #resolver: Resolver;
  readonly #inputs: Inputs;

  constructor(resolver: Resolver, inputs: Inputs) {
    this.#resolver = resolver;
    this.#inputs = inputs;
  }

  get sources(): Source[] {
    return [...this.#sources.values()];
  }

  /** The file that esbuild means in a message or a source map. */
  sourceOf(written: string): Source | undefined {
    return written.startsWith(`${SOURCE}:`) ? this.#sources.get(written.slice(SOURCE.length + 1)) : undefined;
  }

  /** What an author calls a file: its path in their own package, or in a dependency after that one's name. */
  labelOf({ path, package: owner }: Source): string {
    const within = relative(owner.folder, path).replaceAll(sep, "/");
    return owner === this.#resolver.packages.root ? within : `${String(owner.manifest.name)}/${within}`;
  }

  /** Why an import that esbuild couldn't resolve was refused. */
  refusalOf(importer: Source, specifier: string): string | undefined {
    return this.#refusals.get(`${importer.path}\0${specifier}`);
  }

  /** The bundle's entry imports each of `given` by its index. */
  plugin(given: readonly Source[]): Plugin {
    let bytes = 0;
    return {
      name: "toolbay",
      setup: (build) => {
        build.onResolve({ filter: /^/ }, (request) => {
          const source = request.namespace === SOURCE ? undefined : given[Number(request.path)];
          return source ? this.#found(source) : this.#resolve(request);
        });
        build.onLoad({ filter: /^/ }, ({ namespace, path }) => {
          const loaded = namespace === PROVIDED ? this.#provide(path) : this.#load(namespace, path);
          bytes += loaded.contents?.length ?? 0;
          return bytes > MAX_SOURCE_BYTES ? failure(`the module is larger than ${MAX_SOURCE_BYTES} bytes`) : loaded;
        });
      },
    };
  }

  #resolve({ path: specifier, importer: name, namespace, kind }: OnResolveArgs): OnResolveResult | undefined {
    const builtin = specifier.replace(/^node:/, "");
    if (specifier === "toolbay" || specifier === "toolbay/define") return { namespace: PROVIDED, path: "toolbay" };
    if (Object.hasOwn(NODE_MODULES, builtin)) {
      return {
        namespace: PROVIDED,
        path: `node:${builtin}${kind === "require-call" ? ".cjs" : ""}`,
        sideEffects: false,
      };
    }
    const importer = namespace === SOURCE ? this.#sources.get(name) : undefined;
    if (!importer) return failure(`${JSON.stringify(specifier)} has no importer`);
    const found = specifier.startsWith("toolbay/")
      ? "the sandbox has only toolbay and toolbay/define"
      : this.#resolver.resolve(specifier, importer, kind === "require-call" ? "require" : "import");
    if (found === false) return { namespace: PROVIDED, path: "empty.cjs" };
    if (typeof found === "object") return this.#found(found);

    const why = isBuiltin(specifier) ? `the sandbox doesn't have Node's ${builtin}` : found;
    this.#refusals.set(`${importer.path}\0${specifier}`, why);
    // Left unresolved, one that is in a `try` throws when it is reached, as an optional dependency should.
    const leadsNowhere =
      specifier.length < NOWHERE_DEPTH && !isAbsolute(specifier) && !/^(?!node:)\w+:/.test(specifier);
    const mayBeOptional = kind !== "import-statement" && leadsNowhere;
    return mayBeOptional ? undefined : failure(`Could not resolve ${JSON.stringify(specifier)}`);
  }

  #found(source: Source): OnResolveResult {
    let name = this.#names.get(source.path);
    if (name === undefined) {
      // The extension is how esbuild learns to import CommonJS as Node's ES modules do.
      const extension = this.#isInModuleScope(source) ? ".mjs" : "";
      const label = this.labelOf(source).replace(/[^\w@./-]/g, "_");
      name = `${this.#sources.has(label + extension) ? `${this.#sources.size}/` : ""}${label}${extension}`;
      this.#names.set(source.path, name);
      this.#sources.set(name, source);
    }
    const isPure = source.package !== this.#resolver.packages.root && source.package.manifest.sideEffects === false;
    return { namespace: SOURCE, path: name, sideEffects: !isPure };
  }

  #isInModuleScope({ path, package: owner }: Source): boolean {
    if (!/\.[jt]sx?$/.test(path)) return false;
    for (const folder of ancestors(dirname(path))) {
      const manifest = this.#resolver.packages.manifestIn(folder);
      if (manifest || folder === owner.folder) return manifest?.type === "module";
    }
    return false;
  }

  #load(namespace: string, name: string): OnLoadResult {
    const source = namespace === SOURCE ? this.#sources.get(name) : undefined;
    const bytes = source && this.#inputs.read(source.path);
    const loader = source && LOADERS[extname(source.path)];
    if (!bytes || !loader) return failure(source ? `${this.labelOf(source)} can't be read` : COMPUTED);
    return { loader, resolveDir: NOWHERE, contents: loader === "json" ? bytes : Buffer.concat([bytes, NO_SOURCE_MAP]) };
  }

  #provide(name: string): OnLoadResult {
    if (name === "empty.cjs") return { contents: "" };
    if (name === "toolbay") {
      const contents = this.#inputs.read(join(ownPath(), RUNNER));
      return contents ? { contents } : failure(`Toolbay's ${RUNNER} is missing. In a bundle, mark toolbay as external`);
    }
    const builtin = name.replace(/^node:|\.cjs$/g, "");
    const module = `__toolbay.modules[${JSON.stringify(builtin)}]`;
    if (name.endsWith(".cjs")) return { contents: `module.exports = ${module};` };
    // Each name is listed, so that importing one which the sandbox lacks fails now.
    return { contents: `export default ${module}; export const { ${NODE_MODULES[builtin]?.join(", ")} } = ${module};` };
  }
}

function failure(text: string): { errors: [{ text: string }] } {
  return { errors: [{ text }] };
}
