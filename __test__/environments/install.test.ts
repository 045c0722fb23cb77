import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readdirSync, readFileSync, rmSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { bindTool, type NodeEnvOptions, nodeEnv } from "toolbay";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fault, freshCache } from "../support/environments.js";
import { listen } from "../support/loopback.js";
import { latch, open, root, scratchFolder, script, writeFiles } from "../support/runtime.js";
import { missing, program } from "../support/servers.js";

type Manifest = { name: string; version: string } & Record<string, unknown>;

const RUNTIME = `
  import { existsSync } from "node:fs";
  import { tool } from "toolbay/define";
  import word from "word";
  export const greet = tool({ name: "greet", execute: () => ({
    word,
    toolbay: import.meta.resolve("toolbay/define"),
    scripted: existsSync(new URL("./scripted", import.meta.url)),
  }) });`;

function pack(manifest: Manifest, files: Record<string, string>, bundleToolbay = false) {
  const folder = scratchFolder();
  writeFiles(join(folder, "package"), { "package.json": { type: "module", ...manifest }, ...files });
  if (bundleToolbay) {
    cpSync(join(root, "dist/define"), join(folder, "package/node_modules/toolbay/dist/define"), { recursive: true });
    const exports = { "./define": "./dist/define/index.js" };
    writeFiles(folder, {
      "package/node_modules/toolbay/package.json": { name: "toolbay", version: "0.0.9", type: "module", exports },
    });
  }
  execFileSync("tar", ["-czf", "package.tgz", "package"], { cwd: folder });
  return { manifest, file: join(folder, "package.tgz") };
}

const word = (version: string, fields = {}) =>
  pack({ name: "word", version, main: "index.js", ...fields }, { "index.js": `export default "word ${version}";` });

const greeter = (version: string, fields = {}, bundleToolbay = false) =>
  pack(
    {
      name: "@acme/greeter",
      version,
      exports: { "./runtime": "./runtime.js" },
      dependencies: { word: `~${version}` },
      peerDependencies: { toolbay: ">=0.0.1" },
      scripts: { postinstall: "echo > scripted" },
      ...fields,
    },
    { "runtime.js": RUNTIME },
    bundleToolbay,
  );

/** An npm registry with these packages. The test gets empty caches, and npm can reach no other registry. */
async function registryOf(...packages: ReturnType<typeof pack>[]) {
  const registry = { packages, requests: [] as string[], beforeTarball: async () => {}, url: "", cache: freshCache() };
  const { url } = await listen(async (request, response) => {
    const path = decodeURIComponent(request.url?.slice(1) ?? "");
    registry.requests.push(path);
    const tarballOf = ({ name, version }: Manifest) => `${name}/-/${version}.tgz`;
    const packed = packages.find(({ manifest }) => tarballOf(manifest) === path);
    if (packed) return void registry.beforeTarball().then(() => response.end(readFileSync(packed.file)));
    const versions = packages
      .filter(({ manifest }) => manifest.name === path)
      .map(({ manifest }) => [
        manifest.version,
        { ...manifest, hasInstallScript: !!manifest.scripts, dist: { tarball: `${url}/${tarballOf(manifest)}` } },
      ]);
    response.writeHead(versions.length > 0 ? 200 : 404, {
      "content-type": "application/json",
      "cache-control": "no-store",
    });
    response.end(
      JSON.stringify({
        name: path,
        versions: Object.fromEntries(versions),
        "dist-tags": { latest: versions.at(-1)?.[0] },
      }),
    );
  });
  vi.stubEnv("npm_config_cache", scratchFolder());
  vi.stubEnv("npm_config_registry", url);
  vi.stubEnv("NPM_CONFIG_REGISTRY", url);
  return Object.assign(registry, { url });
}

const IMPLEMENTATION = { package: "@acme/greeter", version: "1.0.0", entry: "./runtime", export: "greet" };

function greeting(options: Partial<NodeEnvOptions>, implementation = {}) {
  const greet = bindTool({ name: "greet" }, { ...IMPLEMENTATION, ...implementation });
  const runtime = open({ tools: [greet({ env: nodeEnv({ workspace: root, ...options }) })] });
  return Object.assign(() => runtime.call({ name: "greet" }), { runtime });
}

const APP = `
  import { bindTool, createRuntime, nodeEnv } from "toolbay";
  const greet = bindTool({ name: "greet" }, ${JSON.stringify(IMPLEMENTATION)});
  const runtime = createRuntime({ tools: [greet({ env: nodeEnv({ workspace: "." }) })] });
  const { value, error } = await runtime.call({ name: "greet" });
  console.log(value?.word ?? error.message);`;

const OWN_TOOLBAY = new URL("../../dist/define/index.js", import.meta.url).href;

describe("nodeEnv installs", () => {
  test("the exact version with its dependencies and the app's Toolbay, once, and runs no script", async () => {
    const [old, latest] = [word("1.0.0", { dependencies: { toolbay: "file:../toolbay.tgz" } }), word("1.1.0")];
    const registry = await registryOf(greeter("1.0.0"), greeter("1.1.0"), old, latest);
    // What `npm run` or a user's config may have set.
    vi.stubEnv("npm_config_ignore_scripts", "false");
    vi.stubEnv("npm_config_dry_run", "true");
    const greet = greeting({ registry: registry.url, maxProcesses: 1 });
    const values = (await Promise.all([greet(), greet(), greet()])).map(({ value, error }) => value ?? error);
    expect(values).toEqual(Array(3).fill({ word: "word 1.0.0", toolbay: OWN_TOOLBAY, scripted: false }));
    expect(registry.requests.filter((path) => path.includes("toolbay"))).toEqual([]);

    registry.requests.length = 0;
    expect((await greeting({ registry: registry.url })()).status).toBe("ok");
    expect(registry.requests).toEqual([]);

    rmSync(join(registry.cache, "npm"), { recursive: true });
    expect((await greet()).status).toBe("ok");
  });

  test("a package whose name sorts after that of its peer, Toolbay", async () => {
    const implementation = { package: "word-greeter" };
    const { file } = greeter("1.0.0", { name: "word-greeter" });
    await registryOf(word("1.0.0"));
    const { value, error } = await greeting({ packages: { "word-greeter": file } }, implementation)();
    expect(value ?? error).toMatchObject({ toolbay: OWN_TOOLBAY });
  });

  test("a tarball, with its scripts if asked, and lets it keep a Toolbay that it bundles", async () => {
    await registryOf(word("1.0.0"));
    const dependencies = { word: "1.0.0", toolbay: "0.0.9" };
    const { file } = greeter("1.0.0", { dependencies, peerDependencies: {}, bundleDependencies: ["toolbay"] }, true);
    const { value, error } = await greeting({ packages: { "@acme/greeter": file }, installScripts: true })();
    expect(value ?? error).toEqual({
      word: "word 1.0.0",
      toolbay: expect.stringContaining("greeter/node_modules/toolbay/"),
      scripted: true,
    });
  });

  test.skipIf(missing("node24")).each([true, false])("with npm 12, and installScripts: %s", async (installScripts) => {
    await registryOf(greeter("1.0.0"), word("1.0.0"));
    const node = program("node24");
    expect(execFileSync(node, [join(node, "../npm"), "--version"], { encoding: "utf8" })).toMatch(/^12\./);
    const app = APP.replace('"."', `".", installScripts: ${installScripts}`).replace("?.word", "?.scripted");
    const { stdout } = await promisify(execFile)(node, ["--input-type=module", "--eval", app], { cwd: root });
    expect(stdout).toContain(String(installScripts));
  });

  test("once for many processes, though one of them is killed half way", async () => {
    const registry = await registryOf(greeter("1.0.0"), word("1.0.0"));
    const downloading = latch();
    registry.beforeTarball = () => new Promise(() => downloading.release());
    const victim = spawn(process.execPath, ["--input-type=module", "--eval", APP], { cwd: root });
    onTestFinished(() => void victim.kill("SIGKILL"));
    await downloading;
    victim.kill("SIGKILL");
    await once(victim, "exit");

    registry.beforeTarball = async () => {};
    registry.requests.length = 0;
    const apps = await Promise.all([script(APP), script(APP), script(APP)]);
    expect(apps.map(({ stdout, stderr }) => stdout + stderr)).toEqual(Array(3).fill("word 1.0.0\n"));
    expect(registry.requests.filter((path) => path === "@acme/greeter")).toHaveLength(1);
    const [home = ""] = readdirSync(join(registry.cache, "npm"));
    expect(readdirSync(join(registry.cache, "npm", home))).toHaveLength(1);
  });

  test("anew when half of the cache has been deleted, and clears what was cut short of any package", async () => {
    const registry = await registryOf(greeter("1.0.0"), word("1.0.0"));
    const cache = join(registry.cache, "npm");
    const greet = greeting({ registry: registry.url });
    expect((await greet()).status).toBe("ok");
    const [home = ""] = readdirSync(cache);
    rmSync(join(cache, home, "1/node_modules"), { recursive: true });
    const elsewhere = { ".owner": { host: "elsewhere", pid: 1 }, "node_modules/half.js": "" };
    const attempts = { abandoned: elsewhere, working: elsewhere, finished: { ...elsewhere, ".ready": "" } };
    for (const [name, files] of Object.entries(attempts)) writeFiles(join(cache, name, "1"), files);
    for (const name of ["abandoned", "finished"]) utimesSync(join(cache, name, "1"), 1e9, 1e9);

    const { value, error } = await greet();
    expect(value ?? error).toMatchObject({ word: "word 1.0.0" });
    const kept = Object.keys(attempts).filter((name) => readdirSync(join(cache, name, "1")).includes("node_modules"));
    expect(kept).toEqual(["working", "finished"]);
  });

  test("into a cache of 2 GiB, which loses what was used longest ago, and nothing that may be running", async () => {
    const registry = await registryOf(greeter("1.0.0"), word("1.0.0"), greeter("1.1.0"), word("1.1.0"));
    const cache = join(registry.cache, "npm");
    const install = async (version: string) =>
      expect((await greeting({ registry: registry.url }, { version })()).status).toBe("ok");
    const lastUsed = (name: string, hoursAgo: number) => {
      const time = Date.now() / 1000 - hoursAgo * 3600;
      utimesSync(join(cache, name), time, time);
    };
    const plant = (name: string, gibibytes: number, hoursAgo: number) => {
      writeFiles(join(cache, name, "1"), { ".ready": "", large: "" });
      truncateSync(join(cache, name, "1/large"), gibibytes * 2 ** 30);
      lastUsed(name, hoursAgo);
    };
    const names = () => readdirSync(cache).map((name) => name.replace(/-\w+$/, ""));

    plant("newer", 1.5, 2);
    plant("older", 1, 3);
    await install("1.0.0");
    expect(names()).toEqual(["_acme_greeter_1.0.0", "newer"]);

    lastUsed(readdirSync(cache)[0] ?? "", 9);
    await install("1.0.0");
    plant("running", 3, 0);
    await install("1.1.0");
    expect(names()).toEqual(["_acme_greeter_1.0.0", "_acme_greeter_1.1.0", "running"]);
  });
});

describe("nodeEnv says", () => {
  test("that a package can't be had, without the registry's password, and tries again later", async () => {
    const registry = await registryOf(word("1.0.0"));
    const greet = greeting({ registry: registry.url.replace("//", "//user:s3cr3t@") });
    const result = await greet();
    expect(result.error).toMatchObject({
      ...fault("package_unavailable"),
      message: expect.stringMatching(/@acme\/greeter@1.0.0.*404/),
    });
    expect(JSON.stringify(result) + String(result.error?.cause)).not.toContain("s3cr3t");
    registry.packages.push(greeter("1.0.0"));
    expect((await greet()).status).toBe("ok");
  });

  test("that a tarball is missing, or is of another version", async () => {
    await registryOf(word("1.1.0"));
    const ready = (file: string) => greeting({ packages: { "@acme/greeter": file } }).runtime.ready();
    await expect(ready(join(scratchFolder(), "absent.tgz"))).rejects.toMatchObject(fault("package_unavailable"));
    await expect(ready(greeter("1.1.0").file)).rejects.toMatchObject({
      ...fault("version_mismatch"),
      message: expect.stringMatching(/greeter@1.0.0.*greeter@1.1.0/),
    });
  });

  test.each([
    { package: "--registry=elsewhere" },
    { package: "../outside" },
    { package: "owner/repository" },
    { package: "greeter@npm:other" },
    { version: "1" },
    { version: "1.0.0-a.tgz" },
    { version: "1.0.0.tar" },
  ])("at once that %j is no package", (implementation) => {
    expect(() => greeting({}, implementation)).toThrow(expect.objectContaining(fault("placement")));
  });
});
