// The bearer token of an HTTP server of our own. Loopback is open to every program and user of the machine.

import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import type { Rule } from "../define/fields.js";

export const TOKEN: Rule = [
  (value) => typeof value === "string" && /^[!-~]{32,}$/.test(value),
  "32 or more printable ASCII characters, with no space",
];

export const newToken = (): string => `tbm_${randomBytes(32).toString("hex")}`;

const hashOf = (text: string): Buffer => createHash("sha256").update(text).digest();

/** The query is for clients that can't send a header. */
export function hasToken({ headers, url }: Request, token: string): boolean {
  const bearer = /^bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
  const sent = [bearer, new URL(url).searchParams.get("token")];
  return sent.some((each) => timingSafeEqual(hashOf(each ?? ""), hashOf(token)));
}
