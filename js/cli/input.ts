import { readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../define/errors.js";
import { UsageError } from "./command.js";

/** Reads ARGS: the text itself, `@FILE`, or `-` for standard input. */
export async function readArguments(given: string): Promise<string> {
  if (given !== "-" && !given.startsWith("@")) return given;
  const source = given === "-" ? "standard input" : given.slice(1);
  let bytes: Buffer;
  try {
    bytes = given === "-" ? await buffer(process.stdin) : readFileSync(source);
  } catch (error) {
    throw new UsageError(`Can't read ${source}: ${messageOf(error)}`);
  }
  // PowerShell and Notepad write UTF-16, with a byte order mark. The decoder drops the mark.
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new UsageError(`${source} is not ${encoding.toUpperCase()} text. Save it as UTF-8.`);
  }
}
