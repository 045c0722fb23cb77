// Finds the file that an import means, as a bundler for a web worker would, and refuses one that the importer may not have.

import { dirname, extname, join } from "node:path";
import enhancedResolve from "enhanced-resolve";
import type { Loader } from "esbuild";
import { type Inputs, MAX_SOURCE_BYTES } from "../inputs.js";
import type { Target } from "../target.js";
import { Packages, type Source } from "./packages.js";
import { TsConfig } from "./tsconfig.js";

/** No other file can be imported, so a project's `.env`, keys and databases can't. */
export const LOADERS: Readonly<Record<string, Loader>> = {
  ".js": "js",
  ".mjs": "js",
  ".cjs": "js",
  ".jsx": "jsx",
  ".ts": "ts",
  ".mts": "ts",
  ".cts": "ts",
  ".tsx": "tsx",
  ".json": "json",
};

/** A file; `false` where a `browser` field says that the import is empty; or why there is none. */
export type Resolution = Source | false | string;

type Library = ReturnType<typeof enhancedResolve.ResolverFactory.createResolver>;

export class Resolver {
  readonly packages: Packages;
  readonly tsconfig: TsConfig;
  readonly #inputs: Inputs;
  readonly #libraries = new Map<string, Library>();

  constructor(target: Target, inputs: Inputs) {
    this.#inputs = inputs;
    this.packages = new Packages(target, inputs);
    this.tsconfig = new TsConfig(this.packages.root, join(target.folder, target.entries[0]?.path ?? ""), inputs);
  }

  resolve(specifier: string, importer: Source, way: "import" | "require"): Resolution {
    const aliases = importer.package === this.packages.root ? this.tsconfig.pathsFor(specifier) : [];
    for (const request of [...aliases, specifier]) {
      const found = this.#find(request, importer, way);
      if (found === undefined) continue;
      const source = found && this.packages.admit(found, importer);
      if (typeof source !== "object") return source;
      if (!Object.hasOwn(LOADERS, extname(source.path))) return "only JavaScript, TypeScript and JSON can be imported";
      return this.#inputs.kind(source.path) === "file" ? source : `it is larger than ${MAX_SOURCE_BYTES} bytes`;
    }
    return "it can't be found";
  }

  /** The library's errors are dropped, as they may quote a file that is not the importer's. */
  #find(request: string, importer: Source, way: "import" | "require"): string | false | undefined {
    let found: string | false | undefined;
    try {
      this.#library(way, importer.package.isInstalled).resolve(
        {},
        dirname(importer.path),
        request,
        {},
        (error, _, result) => {
          if (!error) found = result?.path;
        },
      );
    } catch {
      return undefined;
    }
    return found;
  }

  #library(way: "import" | "require", isInstalled: boolean): Library {
    const [scripts, typed] = [
      [".js", ".mjs", ".cjs", ".jsx"],
      [".ts", ".mts", ".cts", ".tsx"],
    ];
    const key = `${way} ${isInstalled}`;
    const library =
      this.#libraries.get(key) ??
      enhancedResolve.ResolverFactory.createResolver({
        fileSystem: this.#fileSystem() as never,
        useSyncFileSystemCalls: true,
        symlinks: false,
        pnpApi: null,
        conditionNames: ["worker", "browser", way],
        mainFields: ["browser", "main", "module"],
        aliasFields: ["browser"],
        extensions: [...(isInstalled ? [...scripts, ...typed] : [...typed, ...scripts]), ".json"],
        extensionAlias: { ".js": [".js", ".ts", ".tsx"], ".mjs": [".mjs", ".mts"], ".cjs": [".cjs", ".cts"] },
      });
    this.#libraries.set(key, library);
    return library;
  }

  #fileSystem(): object {
    const missing = (): never => {
      throw MISSING;
    };
    return {
      statSync: (path: string) => {
        const kind = this.#inputs.kind(path) ?? missing();
        return { isFile: () => kind !== "folder", isDirectory: () => kind === "folder" };
      },
      readJsonSync: (path: string) => this.packages.manifestIn(dirname(path)) ?? missing(),
    };
  }
}

const MISSING = Object.assign(new Error("There is no such file."), { code: "ENOENT" });
