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

/** @type {[file: RegExp, text: string, replacement: string][]} */
const PATCHES = [
  // It would await Node's streams.
  [/fetch-blob[\\/]index\.js$/, "if (!globalThis.ReadableStream)", "if (false)"],
  // The engine has no threads.
  [/node-inspect-extracted[\\/]dist[\\/]/, '"Atomics",', ""],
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
    for (const [filter, text, replacement] of PATCHES) {
      onLoad({ filter }, ({ path }) => {
        const contents = readFileSync(path, "utf8");
        if (!contents.includes(text)) throw new Error(`${path} no longer has ${text}.`);
        return { contents: contents.replace(text, replacement) };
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
    // Names are kept, as `constructor.name` shows them.
    minifyWhitespace: true,
    minifySyntax: true,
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
