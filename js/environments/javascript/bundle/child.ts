// The bundler's process. It reads a target from standard input, and writes one reply.

import { json } from "node:stream/consumers";
import { messageOf } from "../../../shared/errors.js";
import type { Target } from "../target.js";
import { esbuildBinary } from "./binary.js";
import type { Bundle } from "./bundle.js";

export type Reply = Bundle | { readonly problem: string | undefined };

/** What esbuild says when its own process has died. */
const CRASHED = /^The service (?:was stopped|is no longer running)/;

async function reply(): Promise<Reply> {
  try {
    // esbuild reads this as it is imported.
    process.env.ESBUILD_BINARY_PATH = esbuildBinary();
    return await (await import("./bundle.js")).bundle((await json(process.stdin)) as Target);
  } catch (error) {
    return { problem: CRASHED.test(messageOf(error)) ? undefined : messageOf(error) };
  }
}

void reply().then((answer) => process.stdout.end(JSON.stringify(answer), () => process.exit()));
