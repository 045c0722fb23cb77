// What the docs name must exist: files, headings, commands, compiled code. And they must name every export.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import {
  anchors,
  exampleFolders,
  filesIn,
  isRun,
  manual,
  mentions,
  read,
  readPage,
  sourceOf,
} from "../support/manual/markdown.js";
import { APP } from "../support/manual/modules.js";
import { SCENES } from "../support/manual/scenes.js";
import { cliHas, commandsOf, namesExist } from "../support/manual/shell.js";
import { root } from "../support/runtime.js";

const others = [
  "CHANGELOG.md",
  "CONTRIBUTING.md",
  ...["examples", ...exampleFolders].map((folder) => `${folder}/README.md`),
];
const pages = [...manual, ...others.map(readPage)];
const snippets = manual.flatMap((page) => page.snippets);

/** A link, unless it is inside backticks or has a scheme. */
const LINK = /\]\((?<=^(?:[^`]*`[^`]*`)*[^`]*)(?![a-z]+:)([^)\s]+)\)/g;
const links = pages.flatMap((page) =>
  mentions(page, LINK).map(({ text, place }) => {
    const [file, anchor] = text.split("#");
    return { text, place, anchor, path: file ? join(dirname(page.path), file) : page.path };
  }),
);

/** Fails with the place of each item that isn't right. */
function expectAll<Item extends { place: string; text?: string }>(items: Item[], isRight: (item: Item) => boolean) {
  expect(items.length).toBeGreaterThan(0);
  expect(items.filter((item) => !isRight(item)).map(({ place, text = "" }) => `${place} ${text}`)).toEqual([]);
}

test("every relative link leads to a file, and to a heading in it", () => {
  expectAll(
    links,
    ({ path, anchor }) => existsSync(join(root, path)) && (!anchor || anchors(readPage(path)).includes(anchor)),
  );
});

test("docs/ links only to what the npm package holds", () => {
  const shipped: string[] = ["README.md", "LICENSE", ...JSON.parse(read("package.json")).files];
  expectAll(
    links.filter(({ place }) => place.startsWith("docs/")),
    ({ path }) => shipped.some((entry) => `${path}/`.startsWith(`${entry}/`)),
  );
});

test("no page has two headings with one anchor, as a link would reach only the first", () => {
  for (const page of manual) expect(anchors(page), page.path).toEqual([...new Set(anchors(page))]);
});

test("the README and the manual's index link every page, and the examples' index every example", () => {
  const linkedFrom = (page: string) => links.filter(({ place }) => place.startsWith(page)).map(({ path }) => path);
  const docs = manual.map(({ path }) => path).filter((path) => path !== "README.md");
  for (const index of ["README.md", "docs/README.md"])
    expect(
      docs.filter((path) => path !== index && !linkedFrom(index).includes(path)),
      index,
    ).toEqual([]);
  expect(exampleFolders.filter((path) => !linkedFrom("examples/README.md").includes(path))).toEqual([]);
});

test("every page that a comment, a message or a test's setup names exists", () => {
  const sources = [
    ...filesIn("js", ".ts").map((name) => `js/${name}`),
    ...filesIn("python", ".py").map((name) => `python/${name}`),
    ...filesIn("scripts", ".mjs").map((name) => `scripts/${name}`),
    ...filesIn(".github", ".yml").map((name) => `.github/${name}`),
    ...filesIn("crates", ".rs").map((name) => `crates/${name}`),
  ];
  const named = sources.flatMap((place) =>
    (read(place).match(/\bdocs\/[\w/-]+\.md/g) ?? []).map((text) => ({ place, text })),
  );
  const scenes = Object.keys(SCENES).map((text) => ({ place: "scenes.ts", text }));
  const preludes = filesIn(APP, ".ts")
    .filter((name) => name.includes("/"))
    .map((name) => ({ place: name, text: `docs/${name.replace(/ts$/, "md")}` }));
  expectAll([...named, ...scenes, ...preludes], ({ text }) => manual.some(({ path }) => path === text));
});

test("every path of the repository that is named exists", () => {
  const paths = manual.flatMap((page) => mentions(page, /`((?:examples|crates|js|scripts|bench|wit)\/[\w./-]+)`/g));
  expectAll(paths, ({ text }) => existsSync(join(root, text)));
});

test("every command and flag exists", () => {
  const shell = pages.flatMap((page) => page.snippets).filter(({ language }) => language === "sh");
  expectAll(shell.flatMap(commandsOf), namesExist);
  const inline = pages.flatMap((page) => mentions(page, /`(?:npx (?:--no )?)?toolbay ([a-z][^`]*)`/g));
  expectAll(inline, ({ text }) => cliHas(text.replace(/[[\]]/g, "")));
});

test("every snippet is in a language that is run, or is an excerpt, or says why it isn't run", () => {
  const checked = ["ts", "js", "sh", "python", "sql", "json", "yaml", "text"];
  expectAll(snippets, (snippet) => !isRun(snippet) || checked.includes(snippet.language));
  expectAll(snippets, ({ note }) => /^(|output|excerpt of \S+|not run: \S.*)$/.test(note));
});

test("every JSON snippet parses", () => {
  const json = snippets.filter(({ language }) => language === "json");
  expect(json).not.toEqual([]);
  for (const { code, place } of json) expect(() => JSON.parse(code), place).not.toThrow();
});

test("every excerpt is in its source, where `// …` stands for lines that are left out", () => {
  // A source may be a crate's doc test, whose lines start with `//!`.
  const unindented = (code: string) => `\n${code.trim().replace(/^ *(\/\/! *)?/gm, "")}\n`;
  expectAll(snippets.filter(sourceOf), (snippet) => {
    const source = unindented(read(sourceOf(snippet) ?? ""));
    let from = 0;
    return snippet.code.split(/^ *\/\/ …$/m).every((part) => {
      from = source.indexOf(unindented(part), from);
      return from >= 0;
    });
  });
});

test("the manual names every export, and its list has no other", () => {
  const entries = read("api/types.txt").match(/^## toolbay.*\n\n(.+\n)+/gm) ?? [];
  const exported = new Set(entries.flatMap((entry) => entry.match(/(?<=^(type )?)\w+$/gm) ?? []));
  const rows = readPage("docs/reference/exports.md").prose.filter((line) => line.startsWith("|"));
  const listed = new Set(rows.flatMap((row) => row.match(/(?<=`)(?!toolbay)\w+(?=`)/g) ?? []));
  expect([...listed].sort(), "docs/reference/exports.md").toEqual([...exported].sort());
});

test("the manual names every flag of the CLI", () => {
  const flags = (text: string): string[] => text.match(/--[a-z-]+/g) ?? [];
  const named = new Set(manual.flatMap(({ path }) => flags(read(path))));
  expect(flags(read("api/cli.txt"))).toContain("--store");
  expect(flags(read("api/cli.txt")).filter((flag) => !named.has(flag))).toEqual([]);
});
