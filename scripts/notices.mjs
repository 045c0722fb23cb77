// Credits the code of others that is built into a file of the package.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/**
 * Each library, with the licence files in its folder. A text that several share is given once.
 * @param {string} file
 * @param {{ name: string, version?: string, license: string, folder?: string }[]} libraries
 */
export function notices(file, libraries) {
  /** @type {Map<string, string[]>} */
  const texts = new Map();
  for (const { name, folder } of libraries) {
    if (folder === undefined) continue;
    for (const found of readdirSync(folder).sort()) {
      if (!/^(licen[cs]e|copyright)/i.test(found)) continue;
      const text = readFileSync(join(folder, found), "utf8").replaceAll("\r", "").trim();
      texts.set(text, [...(texts.get(text) ?? []), name]);
    }
  }
  const list = libraries.map(({ name, version, license }) => `- ${name}${version ? ` ${version}` : ""}: ${license}`);
  const sections = [...texts].map(([text, names]) => `==== ${names.join(", ")} ====\n\n${text}`);
  return `${[`${file} contains:`, list.join("\n"), ...sections].join("\n\n")}\n`;
}
