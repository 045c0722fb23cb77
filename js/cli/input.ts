import { constants } from "node:buffer";
import { createReadStream } from "node:fs";
import { messageOf, ToolbayError } from "../define/errors.js";
import { decodeUtf8, readUpTo } from "../shared/bytes.js";
import { sizeLimits } from "../values/budget.js";
import { UsageError } from "./command.js";

const BYTE_ORDER_MARK_BYTES = 3;

/** Reads ARGS: the text itself, `@FILE`, or `-` for standard input. It stops reading once they can't fit the limit. */
export async function readArguments(
  given: string,
  argumentBytes = sizeLimits(undefined).argumentBytes,
): Promise<string> {
  if (given !== "-" && !given.startsWith("@")) return given;
  const source = given === "-" ? "standard input" : given.slice(1);
  const limit = Math.min(argumentBytes, constants.MAX_STRING_LENGTH);
  const stream = given === "-" ? process.stdin : createReadStream(source);
  const bytes = await readUpTo(stream, limit + BYTE_ORDER_MARK_BYTES).catch((error: unknown) => {
    throw new UsageError(`Can't read ${source}: ${messageOf(error)}`);
  });
  if (!bytes) {
    throw new ToolbayError("limit_exceeded", `${source} is over the limit of ${limit} bytes (limits.argumentBytes).`);
  }
  const text = decodeUtf8(bytes);
  if (text === undefined) throw new UsageError(`${source} is not UTF-8 text. Save it as UTF-8.`);
  return text;
}
