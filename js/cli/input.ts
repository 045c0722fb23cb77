import { constants } from "node:buffer";
import { createReadStream } from "node:fs";
import { messageOf, ToolbayError } from "../define/errors.js";
import { UsageError } from "./command.js";

/** The core's default for `limits.argumentBytes`. */
const ARGUMENT_BYTES = 16 * 2 ** 20;
/** PowerShell and Notepad write UTF-16, with a byte order mark. The decoder drops the mark. */
const UTF_16: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" };

/** Reads ARGS: the text itself, `@FILE`, or `-` for standard input. It stops reading once they can't fit the limit. */
export async function readArguments(given: string, argumentBytes = ARGUMENT_BYTES): Promise<string> {
  if (given !== "-" && !given.startsWith("@")) return given;
  const source = given === "-" ? "standard input" : given.slice(1);
  const limit = Math.min(argumentBytes, constants.MAX_STRING_LENGTH);
  const chunks: Buffer[] = [];
  let [size, encoding, fits] = [0, "utf-8", true];
  try {
    for await (const chunk of (given === "-" ? process.stdin : createReadStream(source)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if (size < 2) encoding = UTF_16[Buffer.concat(chunks).toString("hex", 0, 2)] ?? encoding;
      size += chunk.length;
      // Besides the mark, UTF-16 takes at most twice the room of UTF-8, which is what the limit counts.
      fits = size <= (encoding === "utf-8" ? 3 + limit : 2 + 2 * limit);
      if (!fits) break;
    }
  } catch (error) {
    throw new UsageError(`Can't read ${source}: ${messageOf(error)}`);
  }
  if (!fits) {
    throw new ToolbayError("limit_exceeded", `${source} is over the limit of ${limit} bytes (limits.argumentBytes).`);
  }
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw new UsageError(`${source} is not ${encoding.toUpperCase()} text. Save it as UTF-8.`);
  }
}
