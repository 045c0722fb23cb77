// The bearer token of an HTTP server of our own. Loopback is open to every program and user of the machine.

import { randomBytes, timingSafeEqual } from "node:crypto";
import type { Rule } from "../define/fields.js";
import { bearerToken, hashToken } from "../shared/bearer.js";

export const TOKEN: Rule = [
  (value) => typeof value === "string" && /^[!-~]{32,}$/.test(value),
  "32 or more printable ASCII characters, with no space",
];

export const newToken = (): string => `tbm_${randomBytes(32).toString("hex")}`;

/** The query is for clients that can't send a header. */
export function hasToken(request: Request, token: string): boolean {
  const sent = [bearerToken(request), new URL(request.url).searchParams.get("token") ?? ""];
  return sent.some((each) => timingSafeEqual(hashToken(each), hashToken(token)));
}
