// Decides which files a package may import: its own, and those of the packages that it depends on. It goes by where a file
// really is, so it doesn't matter how an import got there.

import { basename, dirname, join, relative, sep } from "node:path";
import type { Manifest } from "../../../packaged/manifest.js";
import { decodeUtf8 } from "../../../shared/bytes.js";
import { isWithin } from "../../../shared/paths.js";
import { parseObject } from "../../../values/json.js";
import type { Inputs } from "../inputs.js";
import { installedFolderOf, type Target } from "../target.js";

export interface Package {
  /** Its real path. */
  readonly folder: string;
  readonly manifest: Manifest;
  /** Whether it is in a `node_modules`. If not, it is a project, or has been linked. */
  readonly isInstalled: boolean;
}

/** A file that may be bundled. */
export interface Source {
  /** Its real path. */
  readonly path: string;
  readonly package: Package;
}

const DEPENDENCIES = ["dependencies", "peerDependencies", "optionalDependencies"];
const APPS_FILE =
  "it leads outside the loaded file's folder, to one of the app's files. " +
  "To share it, export the tools from a file in a folder that holds both, and load that";

export class Packages {
  readonly root: Package;
  readonly #isProject: boolean;
  readonly #confinedTo: string | undefined;
  readonly #inputs: Inputs;
  readonly #known = new Map<string, Package>();

  constructor({ folder, isProject, confinedTo }: Target, inputs: Inputs) {
    this.#isProject = isProject;
    this.#confinedTo = confinedTo;
    this.#inputs = inputs;
    this.root = this.at(folder);
  }

  at(folder: string): Package {
    const known = this.#known.get(folder) ?? {
      folder,
      manifest: this.manifestIn(folder) ?? {},
      isInstalled: installedFolderOf(folder) !== undefined,
    };
    this.#known.set(folder, known);
    return known;
  }

  manifestIn(folder: string): Manifest | undefined {
    const bytes = this.#inputs.read(join(folder, "package.json"));
    return bytes && (parseObject(decodeUtf8(bytes) ?? "") as Manifest | undefined);
  }

  /** The file that an import led to, or why the importer may not have it. `found` has not had its links followed. */
  admit(found: string, importer: Source): Source | string {
    const [path, own] = [this.#inputs.realPath(found), importer.package];
    if (path === undefined) return "it can't be found";
    const confinedTo = own === this.root ? this.#confinedTo : undefined;
    if (owns(own, path)) {
      const isTheApps = confinedTo && !isWithin(confinedTo, path) && path !== join(own.folder, "package.json");
      return isTheApps ? APPS_FILE : { path, package: own };
    }
    const outside = `it leads outside ${own === this.root && this.#isProject ? "the project" : "the package"}`;

    const link = installedFolderOf(found);
    const folder = link && this.#inputs.realPath(link);
    if (!link || !folder) return outside;
    const name = relative(modulesOf(link), link).replaceAll(sep, "/");
    const holder = dirname(modulesOf(link));
    const dependency = this.at(folder);
    if (!isWithin(holder, importer.path) || !owns(dependency, path)) return outside;

    const fields = own === this.root && this.#isProject ? [...DEPENDENCIES, "devDependencies"] : DEPENDENCIES;
    const isDeclared = fields.some((field) => Object.hasOwn(Object(own.manifest[field]), name));
    if (!isDeclared && !(dependency.isInstalled && this.#hasInstalled(own, holder))) {
      return `${name} is not among the dependencies in its package.json`;
    }
    // Anyone can declare a dependency, and a link may lead to the app or to one of its workspaces.
    if (
      !dependency.isInstalled &&
      (own.isInstalled || confinedTo || isWithin(folder, this.root.folder) || !this.manifestIn(folder))
    ) {
      return `${name} is a link to a folder that is not an installed package`;
    }
    return { path, package: dependency };
  }

  /** Whether what is in a folder's `node_modules` is a project's own, as any is for one that has no dependencies to list. */
  #hasInstalled(own: Package, holder: string): boolean {
    if (own !== this.root || !this.#isProject) return false;
    return (
      isWithin(own.folder, holder) || ["name", "devDependencies", ...DEPENDENCIES].every((key) => !own.manifest[key])
    );
  }
}

/** What is in a package's `node_modules` is another package's. */
export function owns({ folder }: Package, path: string): boolean {
  return isWithin(folder, path) && !relative(folder, path).split(sep).includes("node_modules");
}

function modulesOf(installed: string): string {
  const parent = dirname(installed);
  return basename(parent) === "node_modules" ? parent : dirname(parent);
}
