// Fills in a path, so that its arguments can't make it another one.

import { unescape as percentDecode } from "node:querystring";
import { refusal } from "./refusal.js";

const PLACEHOLDER = /\{([^{}]+)\}/g;
/** A URL's parser reads these as a step, and a Java server does even with `;` and more after them. */
const DOTS = /^\.{1,2}(?:;|$)/;
/** Each proxy on the way may decode a path once. */
const MAX_DECODINGS = 4;

export const placeholdersIn = (path: string): string[] =>
  Array.from(withoutQuery(path).matchAll(PLACEHOLDER), ([, name]) => name as string);

/** Documents tell two operations on one path apart with a query or a fragment. */
export const withoutQuery = (path: string): string => path.replace(/[?#].*/s, "");

export function checkTemplate(path: string): void {
  if (!path.startsWith("/") || piecesOf(withoutQuery(path)).some(isDots)) {
    throw new Error("Its path must start with /, and have no . or .. in it.");
  }
}

/** `texts` are percent-encoded. `paths` are all those of the document. */
export function fillPath(path: string, texts: ReadonlyMap<string, string>, paths: readonly string[]): string {
  const withSlashes: string[] = [];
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
        throw refusal(names.join(", "), 'it goes in the path, so no part of it may be empty, "." or ".."');
      }
      if (pieces.length > 1) withSlashes.push(...names);
      return filled;
    });
  const filled = segments.join("/");
  // A slash is sent encoded, for a name such as `heads/main`. But many servers decode a path before they route it.
  const other = withSlashes.length > 0 && paths.find((each) => fits(piecesOf(filled), each));
  if (other) throw refusal(withSlashes.join(", "), `with its slash, the server may take the path for ${other}`);
  return filled;
}

const isDots = (piece: string): boolean => DOTS.test(piece.trim());

/** The segments that a server would see if it decoded all that it could. */
function piecesOf(text: string): string[] {
  let decoded = text;
  for (let count = 0; count < MAX_DECODINGS; count++) decoded = percentDecode(decoded);
  return decoded.split(/[/\\]/);
}

function fits(pieces: readonly string[], path: string): boolean {
  const plain = (segments: readonly string[]): string[] =>
    segments.filter(Boolean).map((segment) => segment.replace(/;.*/s, "").toLowerCase());
  const [given, wanted] = [plain(pieces), plain(withoutQuery(path).split("/"))];
  return (
    given.length === wanted.length && wanted.every((segment, at) => segment.includes("{") || segment === given[at])
  );
}
