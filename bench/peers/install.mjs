import { fileURLToPath } from "node:url";
import { run } from "../../scripts/toolchain.mjs";

export function installPeers() {
  const cwd = fileURLToPath(new URL(".", import.meta.url));
  const quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--silent"];
  run("npm", ["install", ...quietly], { cwd, shell: process.platform === "win32" });
}
