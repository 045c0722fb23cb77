// Finds esbuild's binary, among Toolbay's optional dependencies.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/** Each is written out, so that a file tracer keeps it. */
const BINARIES: Readonly<Record<string, () => string>> = {
  "darwin-arm64": () => require.resolve("@esbuild/darwin-arm64/bin/esbuild"),
  "darwin-x64": () => require.resolve("@esbuild/darwin-x64/bin/esbuild"),
  "linux-arm64": () => require.resolve("@esbuild/linux-arm64/bin/esbuild"),
  "linux-x64": () => require.resolve("@esbuild/linux-x64/bin/esbuild"),
  "win32-x64": () => require.resolve("@esbuild/win32-x64/esbuild.exe"),
};

export function esbuildBinary(): string {
  const platform = `${process.platform}-${process.arch}`;
  const find = BINARIES[platform];
  const instead = "load a file that `toolbay build --wasm` made elsewhere";
  if (!find) throw new Error(`Toolbay has no bundler for ${platform}, so ${instead}.`);
  try {
    return find();
  } catch {
    throw new Error(`@esbuild/${platform} is missing. Install Toolbay with its optional dependencies, or ${instead}.`);
  }
}
