// Writes reports as `crates/toolbay-wasm/src/call/module/report.rs` reads them.

import type { Report } from "../../../native/index.js";
import type { Keeper } from "../../../runtime/bridge/report.js";
import { sizeLimits } from "../../../values/budget.js";

/** Only JSON and media leave the guest, so nothing is kept. The host applies the runtime's own limits. */
export const GUEST: Keeper = { limits: sizeLimits(undefined), keep: () => undefined };

export function reportText([json = "", notes = "{}", media = []]: Report): string {
  const parts = media.map(
    (bytes) => `"${Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64")}"`,
  );
  return `{"notes":${notes},"value":[${json}],"media":[${parts.join(",")}]}`;
}
