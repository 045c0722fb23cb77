import { describe, expect, test } from "vitest";
import { CLIENTS, OBJECT, scriptedServer, text } from "../support/mcp-scripted.js";

const BYTES = Uint8Array.from({ length: 300 }, (_, at) => at);
const DATA = Buffer.from(BYTES).toString("base64");
const IMAGE = { type: "image", data: DATA, mimeType: "image/png" };
const ATTACHED = "[image/png, 300 bytes, attached]";
const WORDS = 'The "north" bed\nis full.';
const resource = (fields: object) => ({ type: "resource", resource: { uri: "bed:1", ...fields } });
const rows = (length: number) => Array.from({ length }, (_, id) => ({ id, name: `row ${id}` }));

describe.each(CLIENTS)("a server's result, with a client of %s", (_, AnyClient) => {
  async function resultOf(answer: object, resultTrust: "trusted" | "untrusted" = "trusted") {
    const script = { tools: [{ name: "t", inputSchema: OBJECT }], answer: () => answer };
    const { runtime } = await scriptedServer(AnyClient, script, { resultTrust });
    const result = await runtime.call({ name: "t" });
    const id = /tc_\w+/.exec(result.content)?.[0];
    const read = async (where: object) =>
      (await runtime.call({ name: "read_result", arguments: { id, ...where } })).content;
    return { ...result, read };
  }

  const blob = (encoding: BufferEncoding) => Buffer.from("Crème", encoding).toString("base64");
  test.each([
    [{ content: [text(WORDS)], structuredContent: { result: WORDS } }, WORDS],
    [{ content: [text(WORDS)], structuredContent: { content: [{ ...text(WORDS), annotations: null }] } }, WORDS],
    [{ content: [text("a")], structuredContent: { ...text("a"), n: 1 } }, 'a\n{"type":"text","text":"a","n":1}'],
    [
      { content: [text('{"n":1}'), text('{"n":2}')], structuredContent: { r: [{ n: 1 }, { n: 2 }] } },
      '{"r":[{"n":1},{"n":2}]}',
    ],
    [{ content: [text("Stale."), text('{ "n": 1 }')], structuredContent: { n: 1 } }, 'Stale.\n{"n":1}'],
    [
      { content: [text("9007199254740993")], structuredContent: { id: 2 ** 53 } },
      `9007199254740993\n{"id":${2 ** 53}}`,
    ],
    [{ content: [text("Found:"), resource({ text: WORDS })] }, `Found:\nResource bed:1:\n${WORDS}`],
    [{ content: [resource({ blob: blob("utf8") })] }, "Resource bed:1:\nCrème"],
    [{ content: [resource({ blob: blob("latin1"), mimeType: "text/csv; charset=latin1" })] }, "Resource bed:1:\nCrème"],
    [{ content: [text(WORDS), { type: "chart", points: 3 }] }, `${WORDS}\n{"type":"chart","points":3}`],
    [{ content: [resource({ text: WORDS })], isError: true }, `Resource bed:1:\n${WORDS}`],
    [{ content: [text("No."), IMAGE], structuredContent: { retryIn: 5 }, isError: true }, 'No.\n{"retryIn":5}'],
  ])("is read once and unescaped: %j", async (answer, content) => {
    expect((await resultOf(answer)).content).toBe(content);
  });

  test.each([
    ["beside text", { content: [text(WORDS), IMAGE] }, `${WORDS}\n${ATTACHED}`],
    ["and its copy", { content: [IMAGE], structuredContent: { result: [{ ...IMAGE, _meta: null }] } }, ATTACHED],
    ["and its base64", { content: [IMAGE], structuredContent: { png: DATA } }, `${ATTACHED}\n{"png":"${ATTACHED}"}`],
    ["and its base64 as text", { content: [text(`See ${DATA}`), IMAGE] }, `See ${ATTACHED}\n${ATTACHED}`],
    ["in structured content alone", { structuredContent: IMAGE }, JSON.stringify({ ...IMAGE, data: ATTACHED })],
    ["as a data URL", { content: [{ ...IMAGE, data: `data:image/png;base64,${DATA}` }] }, ATTACHED],
    ["as a data URL in text", { content: [text(`data:image/png;base64,${DATA}`)] }, ATTACHED],
    ["as a resource", { content: [resource({ blob: DATA, mimeType: "image/png" })] }, `Resource bed:1:\n${ATTACHED}`],
  ])("attaches an image %s", async (_, answer, content) => {
    const result = await resultOf(answer);
    expect(result.content).toBe(content);
    expect(result.media?.map(({ type, bytes }) => [type, [...bytes]])).toEqual([["image/png", [...BYTES]]]);
  });

  test.each([
    [{ content: [{ ...text("a"), annotations: { priority: null }, _meta: null }, null] }, "a"],
    [{ content: [text("a")], structuredContent: null, isError: null, _meta: null }, "a"],
    [{ content: null, structuredContent: { due: null } }, { due: null }],
    [{ content: [resource({ text: "a", blob: null, mimeType: null })] }, { uri: "bed:1", text: "a" }],
    [{ content: [{ type: "text" }] }, ""],
  ])("takes null for a field that isn't set: %j", async (answer, value) => {
    const result = await resultOf(answer);
    expect([result.status, result.value]).toEqual(["ok", value]);
  });

  test.each([340, 20_000])("keeps a warning beside %i rows, which can all be read", async (count) => {
    const structuredContent = { rows: rows(count) };
    const result = await resultOf({ content: [text("Some are missing.")], structuredContent }, "untrusted");
    expect(result.value).toEqual(structuredContent);
    expect(result.content).toMatch(/^<untrusted-data.*\nSome are missing\.\n/);
    expect(Buffer.byteLength(result.content)).toBeLessThanOrEqual(10_240);
    if (count > 340) expect(await result.read({ path: "rows[9000].name" })).toContain("row 9000");
    else expect(result.content).toContain('"row 200"');
  });

  test("the middle of a long text beside an image can be read", async () => {
    const result = await resultOf({ content: [text(`${"a".repeat(20_000)}middle${"z".repeat(20_000)}`), IMAGE] });
    expect(Buffer.byteLength(result.content)).toBeLessThanOrEqual(10_240);
    expect(await result.read({ offset: 19_000 })).toContain("amiddlez");
  });
});
