// Serves the approvals page, which is built from js/server/page. It needs no key: it asks for one, and calls `/v1`.

import { readdir, readFile } from "node:fs/promises";
import { extname } from "node:path";
import { type Context, Hono } from "hono";
import { ownPath } from "../../shared/own-package.js";

const TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
};

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

const HEADERS = {
  "content-security-policy": POLICY.join("; "),
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
  "cache-control": "no-store",
};

let files: ReadonlyMap<string, string> | undefined;

async function readFiles(): Promise<Map<string, string>> {
  const read = async (name: string) => [name, await readFile(ownPath(`dist/page/${name}`), "utf8")] as const;
  return new Map(await Promise.all((await readdir(ownPath("dist/page"))).map(read)));
}

/** A request only ever picks from the folder's listing, so it can't name a path. */
async function send(context: Context, name: string): Promise<Response> {
  files ??= await readFiles();
  const [text, type] = [files.get(name), TYPES[extname(name)]];
  if (text === undefined || !type) return context.notFound();
  return new Response(text, { headers: { ...HEADERS, "content-type": `${type}; charset=utf-8` } });
}

export const pageRoutes: Hono = new Hono()
  .get("/", (context) => send(context, "index.html"))
  .get("/page/:name", (context) => send(context, context.req.param("name")));
