// Packs a release: a tarball for each platform in npm/, and the main package, which depends on them and holds no addon.
// It takes dist/ as it is, and publishes nothing.

import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { root, run } from "./toolchain.mjs";

/** @param {string} folder */
const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(message);
  process.exit(1);
}

const [addons, destination] = process.argv.slice(2).map((path) => resolve(path));
if (!addons || !destination) fail("Usage: node scripts/release.mjs ADDONS_FOLDER OUTPUT_FOLDER");

const main = manifestIn(root);
const platforms = readdirSync(join(root, "npm"), { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => manifestIn(join(root, "npm", name)));

const needed = [join(root, main.main), ...platforms.map((platform) => join(addons, platform.main))];
const missing = needed.filter((file) => !existsSync(file));
if (missing.length > 0) fail(`A release needs dist/ and every platform's addon. Build these:\n${missing.join("\n")}`);

// npm accepts provenance only from the repository that the package names.
const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: project } = process.env;
const repository = server && project ? { type: "git", url: `git+${server}/${project}.git` } : main.repository;

const staging = mkdtempSync(join(tmpdir(), "toolbay-release-"));
process.on("exit", () => rmSync(staging, { recursive: true, force: true }));

/**
 * Lays a package out, and gives its path from the staging folder.
 * @param {{ name: string }} manifest
 * @param {string} from
 * @param {string[]} paths
 */
function stage(manifest, from, paths) {
  const folder = join(staging, manifest.name);
  mkdirSync(folder);
  const filter = (/** @type {string} */ path) => basename(path) !== "target";
  for (const path of paths) cpSync(join(from, path), join(folder, path), { recursive: true, filter });
  cpSync(join(root, "LICENSE"), join(folder, "LICENSE"));
  writeFileSync(join(folder, "package.json"), `${JSON.stringify({ ...manifest, repository }, undefined, 2)}\n`);
  return `./${manifest.name}`;
}

const { version, license, engines } = main;
/** @type {string[]} */
const files = main.files.filter((/** @type {string} */ pattern) => !pattern.endsWith(".node"));
const addonPackages = Object.fromEntries(platforms.map(({ name }) => [name, version]));
const optionalDependencies = { ...main.optionalDependencies, ...addonPackages };
const folders = [
  ...platforms.map((platform) =>
    stage({ ...platform, private: undefined, version, license, engines }, addons, platform.files),
  ),
  stage({ ...main, files, optionalDependencies, scripts: undefined, devDependencies: undefined }, root, [
    "README.md",
    ...files.filter((pattern) => !pattern.startsWith("!")),
  ]),
];

// Windows runs npm through a shell, so no path of the user's is an argument.
run("npm", ["pack", "--loglevel=warn", ...folders], { cwd: staging, shell: process.platform === "win32" });
for (const tarball of readdirSync(staging).filter((name) => name.endsWith(".tgz"))) {
  cpSync(join(staging, tarball), join(destination, tarball));
}
