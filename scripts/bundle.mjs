// Writes dist/'s JavaScript. Node takes about a millisecond to load a module, so `toolbay` is a few files and not sixty.

import { cpSync, readFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { build } from "rolldown";
import "./bundle-engine.mjs";
import "./bundle-page.mjs";
import { root } from "./toolchain.mjs";

/** @type {{ exports: Record<string, string | { default: string }>, bin: Record<string, string> }} */
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

const entries = [
  ...Object.values(manifest.exports).flatMap((entry) => (typeof entry === "string" ? [] : entry.default)),
  ...Object.values(manifest.bin),
  "dist/environments/remote/process/node-child.js",
  "dist/environments/javascript/bundle/child.js",
].map((file) => file.replace(/^(\.\/)?dist\/|\.js$/g, ""));

// The package `esbuild` has an install script that it doesn't need, of which npm warns and for which pnpm fails. So dist/ has
// a copy of its one module, and Toolbay depends on the packages of its binaries, at the same version.
cpSync(join(root, "node_modules/esbuild/lib/main.js"), join(root, "dist/esbuild/main.cjs"));
cpSync(join(root, "node_modules/esbuild/LICENSE.md"), join(root, "dist/esbuild/LICENSE.md"));

await build({
  input: Object.fromEntries(entries.map((name) => [name, join(root, "js", `${name}.ts`)])),
  external: (specifier) => !specifier.startsWith(".") && !isAbsolute(specifier),
  tsconfig: join(root, "tsconfig.build.json"),
  platform: "node",
  preserveEntrySignatures: "strict",
  output: {
    dir: join(root, "dist"),
    chunkFileNames: ({ name }) => (name === "define" ? "define/shared.js" : "chunks/[name].js"),
    paths: { esbuild: "../esbuild/main.cjs" },
    minifyInternalExports: false,
    codeSplitting: {
      // A group also takes all that its modules import, unless an earlier group has.
      groups: [
        { name: "define", test: /[\\/]js[\\/]define[\\/]/, priority: 1 },
        { name: "runtime", test: /[\\/]js[\\/]index\.ts$/ },
      ],
    },
  },
});

// The runner is the part of Toolbay that goes into the sandbox with a JavaScript module, where there is no addon and no Node.
const runner = join(root, "js/environments/javascript/runner");
/** @type {[RegExp, string][]} */
const SUBSTITUTES = [
  [/^node:(util|buffer|timers\/promises)$/, "node"],
  [/^\.\/addon\.js$/, "addon"],
  [/^\.\/peer\.js$/, "peer"],
];

await build({
  input: join(runner, "index.ts"),
  tsconfig: join(root, "tsconfig.build.json"),
  platform: "neutral",
  // What imports the rest of Node is dropped, as long as the runner doesn't use it.
  treeshake: { moduleSideEffects: false },
  plugins: [
    {
      name: "substitutes",
      resolveId(specifier) {
        const [, name] = SUBSTITUTES.find(([pattern]) => pattern.test(specifier)) ?? [];
        if (name) return join(runner, "substitutes", `${name}.ts`);
        return specifier.startsWith("node:") ? { id: specifier, external: true } : undefined;
      },
    },
  ],
  output: { file: join(root, "dist/sandbox/runner.js"), codeSplitting: false, comments: false },
});
