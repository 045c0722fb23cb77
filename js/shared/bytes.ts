const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The text, without a byte order mark, or `undefined` if the bytes are not UTF-8. */
export function decodeUtf8(bytes: Uint8Array): string | undefined {
  try {
    return utf8.decode(bytes);
  } catch {
    return undefined;
  }
}

/** A text file, which Windows PowerShell writes as UTF-16 with a byte order mark. It throws for any other encoding. */
export function decodeFile(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
}

/** All of a stream, or `undefined` as soon as it passes the limit. */
export async function readUpTo(stream: AsyncIterable<Uint8Array>, maxBytes: number): Promise<Buffer | undefined> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.byteLength;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
