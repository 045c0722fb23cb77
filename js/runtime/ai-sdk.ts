// Loads the AI SDK, which is an optional peer, when a model is first used.

import type * as AiSdk from "ai";
import { ToolbayError } from "../define/errors.js";

export type Sdk = typeof AiSdk;

let loaded: Sdk | undefined;

export async function loadSdk(): Promise<Sdk> {
  try {
    // Bundlers let an import in a `try` be missing.
    loaded ??= await import("ai");
    return loaded;
  } catch (cause) {
    const { code, message } = cause as { code?: string; message?: string };
    // One of the SDK's own dependencies may be what is missing, and then Node's message is the useful one.
    if (!code?.endsWith("MODULE_NOT_FOUND") || !/['"]ai['"]/.test(message ?? "")) throw cause;
    throw new ToolbayError("missing_dependency", "Using a model needs the AI SDK. Run: npm install ai", { cause });
  }
}
