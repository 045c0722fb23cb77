// Reads the project's Markdown: its snippets, links and headings.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../runtime.js";

export interface Snippet {
  readonly language: string;
  readonly code: string;
  /** The line of the page that its code starts on. */
  readonly line: number;
  /** Such as `docs/guides/tools.md:7`. */
  readonly place: string;
  /** The HTML comment on the line above its fence, which says how it is checked. */
  readonly note: string;
}

export interface Page {
  readonly path: string;
  readonly snippets: readonly Snippet[];
  /** Its lines, with the snippets' left blank. */
  readonly prose: readonly string[];
}

export const read = (path: string): string => readFileSync(join(root, path), "utf8");

export function readPage(path: string): Page {
  const text = read(path);
  const snippets: Snippet[] = [];
  const fenced = /^(?: *<!-- (.*) -->\n)?( *)(`{3,}|~{3,})(.*)\n([\s\S]*?)^ *\3$/gm;
  const prose = text.replace(fenced, (whole: string, note: string | undefined, _, __, language, code, offset) => {
    const line = text.slice(0, offset).split("\n").length + (note === undefined ? 1 : 2);
    snippets.push({ language, code, line, place: `${path}:${line}`, note: note ?? "" });
    return whole.replace(/.+/g, "");
  });
  return { path, snippets, prose: prose.split("\n") };
}

/** The files of one kind in a folder and its subfolders, as paths from that folder. */
export const filesIn = (folder: string, extension: string): string[] =>
  readdirSync(join(root, folder), { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(extension));

export const manual: readonly Page[] = ["README.md", ...filesIn("docs", ".md").map((name) => `docs/${name}`)].map(
  readPage,
);

export const exampleFolders: readonly string[] = readdirSync(join(root, "examples"), { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => `examples/${name}`);

/** The first command in an example's README, which must be all of its snippet. */
export function exampleCommand(folder: string): string {
  const command = readPage(`${folder}/README.md`)
    .snippets.find(({ language }) => language === "sh")
    ?.code.trim();
  if (!command || command.includes("\n")) throw new Error(`${folder}/README.md must first give one command.`);
  return command;
}

export const isScript = ({ language }: Snippet): boolean => language === "ts" || language === "js";

/** The file that a snippet was copied from, for one that is marked `<!-- excerpt of PATH -->`. */
export const sourceOf = ({ note }: Snippet): string | undefined => /^excerpt of (\S+)$/.exec(note)?.[1];

/** A snippet is run unless it is an excerpt, or is marked `<!-- not run: REASON -->`. */
export const isRun = (snippet: Snippet): boolean => !/^not run: \S/.test(snippet.note) && !sourceOf(snippet);

/** The name that a snippet gives itself in its first line, as in `// tools.mjs`. */
export const fileNameOf = ({ code }: Snippet): string | undefined => /^(?:\/\/|#) (\S+\.\w+)\n/.exec(code)?.[1];

/** Every match of a pattern's first group in a page's prose. */
export function mentions(page: Page, pattern: RegExp): { text: string; place: string }[] {
  return page.prose.flatMap((line, index) =>
    Array.from(line.matchAll(pattern), ([, text = ""]) => ({ text, place: `${page.path}:${index + 1}` })),
  );
}

/** The anchors that GitHub gives a page's headings. */
export function anchors(page: Page): string[] {
  return mentions(page, /^#+ (.*)/g).map(({ text }) =>
    text
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

/** A pattern for output as the docs show it, where `…` stands for anything. */
export function shown(text: string): RegExp {
  const parts = text.trim().split("…");
  return new RegExp(parts.map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("[^]*?"));
}
