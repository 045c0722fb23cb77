// Runs each page of the manual as a reader would: its files are saved, then its commands and its code run in order.
//
// | To | Write |
// |---|---|
// | have a value checked | `result.status; // "ok"`, or under a command, `# { "status": "ok", … }` |
// | have printed text checked | `<!-- output -->` above a `text` fence |
// | save a snippet as a file | its name as its first line: `// tools.mjs` |
// | show code that is compiled elsewhere | `<!-- excerpt of PATH -->` above the fence |
// | only type-check a snippet | `<!-- not run: REASON -->` above the fence |
//
// The app's own things, such as `mailer`, are in support/manual/app. Files and a model's turns are in scenes.ts.

import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { defineTool } from "toolbay";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { fileNameOf, isRun, isScript, manual, type Page, shown } from "../support/manual/markdown.js";
import { folderOf, preludesOf } from "../support/manual/modules.js";
import { compile, createProject, type Project } from "../support/manual/project.js";
import { SCENES } from "../support/manual/scenes.js";
import { commandsOf, terminal } from "../support/manual/shell.js";
import { modelServer } from "../support/model-server.js";
import { exec, open, root, writeFiles } from "../support/runtime.js";
import { missing, program, startPostgres } from "../support/servers.js";

let project: Project;
beforeAll(async () => {
  project = await createProject();
  await compile(project);
});
afterAll(() => project.remove());

async function runScripts(page: Page, options: object): Promise<string> {
  const snippets = project.modules
    .filter(({ snippet }) => page.snippets.includes(snippet) && isRun(snippet))
    .map(({ name, snippet, statements }) => ({ name, place: snippet.place, statements }));
  const preludes = preludesOf(page).map((name) => ({ name: `app/${name}`, place: `${name}.ts`, statements: [] }));
  if (snippets.length === 0 && !page.snippets.some(({ note }) => note === "output")) return "";
  const args = ["--enable-source-maps", "../app/run.js", JSON.stringify([...preludes, ...snippets])];
  const { code, stdout, stderr } = await exec(process.execPath, args, options);
  expect(code, stderr).toBe(0);
  expect(stderr).not.toContain("ToolbayWarning");
  return stdout;
}

async function follow(page: Page): Promise<void> {
  const cwd = join(project.folder, folderOf(page));
  mkdirSync(join(cwd, "node_modules"), { recursive: true });
  symlinkSync(root, join(cwd, "node_modules/toolbay"));
  const { turns = [], variables } = SCENES[page.path] ?? {};
  const model = await modelServer(turns);
  const env = { ...project.env, OPENAI_BASE_URL: model.baseURL, OPENAI_API_KEY: "unused", ...(await variables?.(cwd)) };

  const type = terminal(cwd, env);
  let printed = "";
  for (const snippet of page.snippets.filter(isRun)) {
    const name = fileNameOf(snippet);
    if (name) writeFiles(cwd, { [name]: snippet.code });
    if (snippet.language === "sh") for (const command of commandsOf(snippet)) printed += await type(command);
    if (snippet.language === "python") {
      const options = { cwd, env: { ...env, PYTHONPATH: join(root, "python") }, input: snippet.code };
      expect(await exec(program("python"), ["-"], options), snippet.place).toMatchObject({ code: 0 });
    }
  }
  printed += await runScripts(page, { cwd, env });

  for (const { note, code, place } of page.snippets) if (note === "output") expect(printed, place).toMatch(shown(code));
  expect(model.requests, "The model's turns").toHaveLength(turns.length);
}

for (const page of manual) {
  const run = page.snippets.filter(isRun);
  const has = (language: string) => run.some((snippet) => snippet.language === language);
  if (!run.some((snippet) => isScript(snippet) || snippet.note === "output") && !has("sh") && !has("python")) continue;
  test.skipIf(has("python") && missing("python"))(page.path, () => follow(page));
}

test.skipIf(missing("postgresql"))("each SQL snippet finds a call that waits in a PostgreSQL store", async () => {
  const server = await startPostgres();
  onTestFinished(server.stop);
  const tools = [defineTool({ name: "refund", needsApproval: true, execute() {} })];
  const { id } = await open({ tools, store: server.url }).call({ name: "refund" });
  const client = new pg.Client(server.url);
  await client.connect();
  onTestFinished(() => client.end());

  const queries = manual.flatMap((page) => page.snippets).filter(({ language }) => language === "sql");
  expect(queries).not.toEqual([]);
  for (const { code, place } of queries) expect((await client.query(code)).rows, place).toMatchObject([{ id }]);
});
