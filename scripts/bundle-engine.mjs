// Writes dist/engine: the checked-in JavaScript engine, the script that defines its globals, the bundle that runs a
// model's script, and their licences.

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { STATUS_CODES } from "node:http";
import { join } from "node:path";
import { build } from "esbuild";
import { notices } from "./notices.mjs";
import { root } from "./toolchain.mjs";

const source = join(root, "guests/javascript");

/** What is replaced in which file. @type {[RegExp, ...[RegExp, string][]][]} */
const PATCHES = [
  // It would await Node's streams.
  [/fetch-blob[\\/]index\.js$/, [/if \(!globalThis\.ReadableStream\)/, "if (false)"]],
  [
    /node-inspect-extracted[\\/]dist[\\/]/,
    // The engine has no threads, and its stacks don't begin with the error's name and message.
    [/"Atomics",/, ""],
    [/=(\w+)\.stack(?=\}catch)/, '=/^ +at /.test($1.stack)?$1+"\\n"+$1.stack.trimEnd():$1.stack'],
  ],
];

/** Cuts the libraries loose from Node. @type {import("esbuild").Plugin} */
const withoutNode = {
  name: "without-node",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:/ }, () => ({ path: "node", namespace: "undici" }));
    onLoad({ filter: /^node$/, namespace: "undici" }, () => ({
      contents: 'module.exports = require("./undici-imports.ts").undiciImports;',
      resolveDir: join(source, "js/web"),
    }));
    onLoad({ filter: /node_modules[\\/]undici[\\/]/ }, ({ path }) => ({
      contents: `"use strict"; const { process, MessagePort, FinalizationRegistry, WeakRef } = require("node:globals");
        ${readFileSync(path, "utf8")}`,
    }));
    for (const [filter, ...patches] of PATCHES) {
      onLoad({ filter }, ({ path }) => {
        let contents = readFileSync(path, "utf8");
        for (const [pattern, replacement] of patches) {
          if (!pattern.test(contents)) throw new Error(`${path} no longer matches ${pattern}.`);
          contents = contents.replace(pattern, replacement);
        }
        return { contents };
      });
    }
  },
};

/** One file's code, and the notices of the libraries in it. @param {string} name @param {string} entry */
async function bundle(name, entry) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: [join(source, entry)],
    bundle: true,
    format: "iife",
    target: "es2023",
    minify: true,
    // `constructor.name` shows them.
    keepNames: true,
    legalComments: "none",
    // The package's `sideEffects` speaks of dist/, and these files define globals.
    ignoreAnnotations: true,
    define: { STATUS_CODES: JSON.stringify(STATUS_CODES) },
    tsconfig: join(root, "tsconfig.build.json"),
    plugins: [withoutNode],
    metafile: true,
    write: false,
  });

  const folders = new Set(
    Object.keys(metafile.inputs).flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []),
  );
  const libraries = [...folders].sort().map((folder) => ({
    ...JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8")),
    folder: join(root, folder),
  }));
  return { code: outputFiles[0]?.text ?? "", notices: notices(name, libraries) };
}

const [globals, script] = await Promise.all([
  bundle("globals.js", "js/main.ts"),
  bundle("script.js", "js/script/main.ts"),
]);
const engine = readFileSync(join(source, "engine.wasm"));
const files = {
  "engine.wasm": engine,
  "globals.js": globals.code,
  "script.js": script.code,
  digest: createHash("sha256").update(engine).update(globals.code).digest("hex"),
  "NOTICES.txt": [readFileSync(join(source, "NOTICES.txt"), "utf8"), globals.notices, script.notices].join("\n"),
};
mkdirSync(join(root, "dist/engine"), { recursive: true });
for (const [name, content] of Object.entries(files)) writeFileSync(join(root, "dist/engine", name), content);
