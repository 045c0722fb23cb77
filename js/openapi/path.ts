// Fills in a path, so that its arguments can't make it another one.

import { unescape as percentDecode } from "node:querystring";
import { Refusal } from "./refusal.js";

const PLACEHOLDER = /\{([^{}]+)\}/g;
/** A URL's parser reads these as a step, and a Java server does even with `;` and more after them. */
const DOTS = /^\.{1,2}(?:;|$)/;
/** Each proxy on the way may decode a path once. */
const MAX_DECODINGS = 4;

export const placeholdersIn = (path: string): string[] =>
  Array.from(withoutQuery(path).matchAll(PLACEHOLDER), ([, name]) => name as string);

/** Documents tell two operations on one path apart with a query or a fragment. */
const withoutQuery = (path: string): string => path.replace(/[?#].*/s, "");

/** The query that is written in a path: its fixed pairs, and the names that it gives as `q={q}`. */
export function queryIn(path: string): { fixed: string; names: string[] } {
  const pairs = /^[^#?]*\?([^#]*)/.exec(path)?.[1]?.split("&") ?? [];
  const names = pairs.flatMap((pair) => /^(.+)=\{\1\}$/.exec(pair)?.[1] ?? []);
  const fixed = pairs.filter((pair) => !pair.includes("{"));
  if (names.length + fixed.length < pairs.length) throw new Error("Its path has a template in its query.");
  return { fixed: fixed.join("&"), names };
}

/** A path of the document, and whether it has an operation that a request with this method could reach. */
export interface Route {
  readonly path: string;
  readonly hasMethod: boolean;
}

export function checkTemplate(path: string): void {
  if (!path.startsWith("/") || piecesOf(withoutQuery(path)).some(isDots)) {
    throw new Error("Its path must start with /, and have no . or .. in it.");
  }
}

/** `texts` are percent-encoded. */
export function fillPath(path: string, texts: ReadonlyMap<string, string>, routes: readonly Route[]): string {
  let hasSlash = false;
  const segments = withoutQuery(path)
    .split("/")
    .map((segment) => {
      const names = placeholdersIn(segment);
      if (names.length === 0) return segment;
      const filled = segment.replace(PLACEHOLDER, (_, name) => texts.get(name) ?? "");
      const pieces = piecesOf(filled);
      // A Java server drops what follows a `;`, which only the matrix style writes unencoded.
      const isBlank = (piece: string): boolean => /^\s*(?:;|$)/.test(piece) && !(filled[0] === ";" && piece[0] === ";");
      if (names.some((name) => !texts.get(name)) || pieces.some((piece) => isBlank(piece) || isDots(piece))) {
        throw new Refusal(names.join(", "), 'it goes in the path, so no part of it may be empty, "." or ".."');
      }
      hasSlash ||= pieces.length > 1;
      return filled;
    });
  const filled = segments.join("/");
  if (texts.size === 0) return filled;
  // A slash is sent encoded, for a name such as `heads/main`. But many servers decode a path before they route it.
  const given = segmentsOf(
    piecesOf(filled)
      .join("/")
      .replace(/;[^/]*/g, ""),
  );
  const own = segmentsOf(withoutQuery(path));
  const other = routes.find((route) => {
    if (!hasSlash && !route.hasMethod) return false;
    const wanted = segmentsOf(withoutQuery(route.path));
    if (wanted.length !== given.length || !wanted.every((segment, at) => fits(given[at] ?? "", segment))) return false;
    // As `/users/export` goes before `/users/{id}`.
    return hasSlash || wanted.some((segment, at) => literalChars(segment) > literalChars(own[at] ?? ""));
  });
  if (other) throw new Refusal([...texts.keys()].join(", "), `the server may take this path for ${other.path}`);
  return filled;
}

const isDots = (piece: string): boolean => DOTS.test(piece.trim());

/** The segments that a server would see if it decoded all that it could. */
function piecesOf(text: string): string[] {
  let decoded = text;
  for (let count = 0; count < MAX_DECODINGS; count++) decoded = percentDecode(decoded);
  return decoded.split(/[/\\]/);
}

const segmentsOf = (path: string): string[] => path.toLowerCase().split("/").filter(Boolean);
const literalChars = (segment: string): number => segment.replace(PLACEHOLDER, "").length;

function fits(given: string, template: string): boolean {
  const literals = template.split(/\{[^{}]+\}/);
  if (literals.length === 1) return given === template;
  const hasEnds = given.startsWith(literals[0] ?? "") && given.endsWith(literals.at(-1) ?? "");
  return hasEnds && literals.every((literal) => given.includes(literal));
}
