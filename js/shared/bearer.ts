import { createHash } from "node:crypto";

/** The token in a request's `Authorization: Bearer` header, or else "". */
export function bearerToken(request: Request): string {
  return /^bearer +(\S+)$/i.exec(request.headers.get("authorization") ?? "")?.[1] ?? "";
}

/** Tokens are stored and compared as hashes, which all have one length. */
export const hashToken = (token: string): Buffer => createHash("sha256").update(token).digest();
