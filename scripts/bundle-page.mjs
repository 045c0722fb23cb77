// Writes dist/page: the approvals page, with its view library built in, so that it loads nothing from elsewhere.

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { notices } from "./notices.mjs";
import { root } from "./toolchain.mjs";

const [source, outdir] = [join(root, "js/server/page"), join(root, "dist/page")];

rmSync(outdir, { recursive: true, force: true });
await build({
  absWorkingDir: source,
  entryPoints: ["index.html", "icon.svg", "main.tsx", "styles/main.css"],
  entryNames: "[name]",
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  format: "esm",
  outdir,
});

const folder = join(root, "node_modules/preact");
const preact = { ...JSON.parse(readFileSync(join(folder, "package.json"), "utf8")), folder };
writeFileSync(join(outdir, "NOTICES.txt"), notices("main.js", [preact]));
