// Writes dist/'s JavaScript. Node takes about a millisecond to load a module, so `toolbay` is a few files and not sixty.

import { readFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { build } from "rolldown";
import "./bundle-engine.mjs";
import { root } from "./toolchain.mjs";

/** @type {{ exports: Record<string, string | { default: string }>, bin: Record<string, string> }} */
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

const entries = [
  ...Object.values(manifest.exports).flatMap((entry) => (typeof entry === "string" ? [] : entry.default)),
  ...Object.values(manifest.bin),
  "dist/environments/remote/process/node-child.js",
].map((file) => file.replace(/^(\.\/)?dist\/|\.js$/g, ""));

await build({
  input: Object.fromEntries(entries.map((name) => [name, join(root, "js", `${name}.ts`)])),
  external: (specifier) => !specifier.startsWith(".") && !isAbsolute(specifier),
  tsconfig: join(root, "tsconfig.build.json"),
  platform: "node",
  preserveEntrySignatures: "strict",
  output: {
    dir: join(root, "dist"),
    chunkFileNames: ({ name }) => (name === "define" ? "define/shared.js" : "chunks/[name].js"),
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
