// Toolbay's own echo component, transpiled by jco. It is compiled once, so a fresh instance pays only for itself.

import { readFileSync } from "node:fs";
import { transpileBytes } from "@bytecodealliance/jco-transpile";

/**
 * @param {URL} component
 * @param {string} text
 * @param {import("@bytecodealliance/jco-transpile/dist/transpile.js").TranspilationOptions} [options]
 */
export async function jco(component, text, options) {
  const { files } = await transpileBytes(readFileSync(component), { name: "echo", instantiation: "sync", ...options });
  const bindings = await import(`data:text/javascript;base64,${Buffer.from(files["echo.js"]).toString("base64")}`);
  const module = new WebAssembly.Module(files["echo.core.wasm"]);
  const instantiate = () => bindings.instantiate(() => module, {});
  const invocation = { inputJson: text, configurationJson: "{}", deadlineAtMs: 0n };
  const instance = instantiate();
  return {
    fresh: { run: async () => instantiate().run(invocation) },
    reused: { run: async () => instance.run(invocation) },
  };
}
