// Undoes a response's `content-encoding`.

import { Decompress } from "fflate";
import type { HeaderList } from "../native.js";
import { networkError } from "./http.js";

type Body = ReadableStream<Uint8Array>;

const COMPRESSIONS = /\b(?:gzip|deflate|br|zstd)\b/g;

export function decompressed(body: Body, headers: HeaderList): Body {
  const codings = headers.filter(([name]) => name === "content-encoding").map(([, value]) => value.toLowerCase());
  return (codings.join().match(COMPRESSIONS) ?? []).reduceRight(undo, body);
}

function undo(body: Body, coding: string): Body {
  let inflater: Decompress | undefined;
  function push(chunk: Uint8Array, isLast: boolean, output: TransformStreamDefaultController<Uint8Array>): void {
    if (coding === "br" || coding === "zstd")
      throw networkError(`the body is compressed with ${coding}, which was not asked for`);
    inflater ??= new Decompress((bytes) => bytes.length > 0 && output.enqueue(bytes));
    try {
      inflater.push(chunk, isLast);
    } catch (cause) {
      throw networkError(`the body is not valid ${coding}`, cause);
    }
  }
  return body.pipeThrough(
    new TransformStream({
      transform: (chunk, output) => push(chunk, false, output),
      // An empty body stays empty.
      flush: (output) => inflater && push(new Uint8Array(), true, output),
    }),
  );
}
