// An echo in Extism. Its module is compiled once, so a fresh plug-in pays only for its instance.

import { readFileSync } from "node:fs";
import { parse } from "@bytecodealliance/jco-transpile/wasm-tools";
import { createPlugin } from "@extism/extism";

const module = new WebAssembly.Module(await parse(readFileSync(new URL("echo.wat", import.meta.url), "utf8")));
const manifest = { wasm: [{ module }] };

/** @param {string} text */
export async function extism(text) {
  const echo = async (plugin) => (await plugin.call("echo", text)).text();
  // A plug-in keeps every input and output until it is reset.
  const reused = (plugin) => ({ run: () => echo(plugin), rest: () => plugin.reset() });
  const inWorker = await createPlugin(manifest, { runInWorker: true, timeoutMs: 120_000 });
  return {
    fresh: {
      async run() {
        const plugin = await createPlugin(manifest);
        const output = await echo(plugin);
        await plugin.close();
        return output;
      },
    },
    reused: reused(await createPlugin(manifest)),
    inWorker: reused(inWorker),
    close: () => inWorker.close(),
  };
}
