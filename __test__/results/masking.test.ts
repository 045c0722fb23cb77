import { defineTool, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { maskJson, maskText } from "../../js/native/index.js";
import { emitted, runtimeWith } from "../support/wasm.js";

const KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7hunter2hunter2";
const [BEGIN, END] = ["BEGIN", "END"].map((word) => `-----${word} RSA PRIVATE KEY-----`);
const TAIL = "hunter2A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6";

async function told(message: string): Promise<string> {
  const fail = defineTool({
    name: "fail",
    description: "Fails.",
    execute() {
      throw new Error(message);
    },
  });
  const result = await runtimeWith({ tools: [fail] }).call({ name: "fail" });
  expect(result.error?.message).toBe(message);
  return result.content;
}

describe("an error's text", () => {
  test.each([
    ["login refused, password: hunter2, user: ana", "login refused, password: ***, user: ana"],
    ["login with password: swordfish was refused", "login with password: *** was refused"],
    ["DB_PASSWORD = hunter2", "DB_PASSWORD = ***"],
    ["sent token: a1b2c3 to the depot", "sent token: *** to the depot"],
    ["expected token: a1b2c3d4e5", "expected token: ***"],
    ["client_secret:x", "client_secret:***"],
    ["API key: x9", "API key: ***"],
    ['{"token":"x","n":1}', '{"token":"***","n":1}'],
    ['{"token" : 1234,"n":1}', '{"token" : ***,"n":1}'],
    ['{"password":"a\\"b c","n":1}', '{"password":"***","n":1}'],
    ['"{\\"token\\":\\"x\\",\\"n\\":1}"', '"{\\"token\\":\\"***\\",\\"n\\":1}"'],
    ["{'privateKey': 'a b'}", "{'privateKey': '***'}"],
    ['{"credentials":{"a":["x"]},"n":1}', '{"credentials":{***},"n":1}'],
    ['{:password=>"x"}', '{:password=>"***"}'],
    ["user[password]=x&n=1", "user[password]=***&n=1"],
    ["<password>x</password>", "<password>***</password>"],
    ["Key (api_token)=(x) is taken", "Key (api_token)=(***) is taken"],
    ["Authorization: Basic YTpi", "Authorization: Basic ***"],
    ["sent Authorization: SSWS 00a1b2c3d4", "sent Authorization: ***"],
    ["curl -s -u ana:hunter2 localhost", "curl -s -u ana:*** localhost"],
    ["curl -sSu 'ana:a b' localhost", "curl -sSu 'ana:***' localhost"],
    ["curl localhost --user=x:", "curl localhost --user=***:"],
    ["Command '['curl', '-u', 'ana:x']' failed", "Command '['curl', '-u', 'ana:***']' failed"],
    ["depot --password hunter2 --port 1", "depot --password *** --port 1"],
    ['depot --api-key="a b" --token=x', 'depot --api-key="***" --token=***'],
    ["['depot', '--password', 'x']", "['depot', '--password', '***']"],
    ["[\n  'depot',\n  '--password',\n  'x'\n]", "[ 'depot', '--password', '***' ]"],
    ["[\n  'curl',\n  '-u',\n  'ana:x'\n]", "[ 'curl', '-u', 'ana:***' ]"],
    ["depot --password \\\n  hunter2", "depot --password \\ ***"],
    ["depot --pass x -Password y", "depot --pass *** -Password ***"],
    ["-token: x\n-secret = y", "-token: *** -secret = ***"],
    ['db_pass: x, token := "y"', 'db_pass: ***, token := "***"'],
    ["password:\r\n  hunter2", "password: ***"],
    ["refused ghp_hunter2hunter2", "refused ***"],
    [`refused tbm_${"a1".repeat(32)}`, "refused ***"],
    [`bad key ${BEGIN}\nVersion: 2\n\n${KEY_LINE}`, "bad key ***"],
    ["mysql -u ana -phunter2 shop", "mysql -u ana -p*** shop"],
    ["CREATE USER ana WITH PASSWORD 'x'", "CREATE USER ana WITH PASSWORD '***'"],
    [`bad key ${BEGIN}\n${KEY_LINE}\nab==\n${END} given`, "bad key *** given"],
    [`bad key "${BEGIN}\\n${KEY_LINE}\\n${END}"`, 'bad key "***"'],
    [`bad key ${BEGIN}\n${KEY_LINE}\n${KEY_LINE}`, "bad key ***"],
    [`cut: ${KEY_LINE}\nab==\n${END}`, "cut: ***"],
    ["config:\n  password: two words\n  user: ana", "config: password: *** user: ana"],
    ...["sk-ant-", "sk_test_", "whsec_", "ghp_", "glpat-", "xoxb-", "AIza", "ya29.", "npm_", "hf_"].map((prefix) => [
      `refused ${prefix}${TAIL}.`,
      "refused ***.",
    ]),
    [`refused AKIA${"A1".repeat(8)}.`, "refused ***."],
  ])("%j reaches the model as %j", async (message, expected) => {
    expect(await told(message)).toBe(expected);
    expect(maskText(maskText(message))).toBe(maskText(message));
  });

  test.each([
    "password: must be at least 8 characters",
    "token: Required",
    "Enter password:\nAccess was refused",
    "Invalid token: expired",
    "Unexpected token: foo",
    "can't refresh token: connection refused",
    "can't get a token: 401 Unauthorized",
    "open /run/secret: no such file",
    "The option --password is required. Use --token <value>, or --password-stdin x",
    'max_tokens: 100, {"total_tokens":5,"nextPageToken":"abc","token":null}',
    "docker run -u 1000:1000 shop",
    "expected token::Kind, and password == other",
    "bad signature: f(int), first pass: done, bypass=1",
    `The file must start with ${BEGIN} on line 1`,
    "The task-runner-for-nightly-reports has no secret.",
  ])("%j is left as it is", (message) => {
    expect(maskText(message)).toBe(message);
  });

  test.each(["token:", 'token="', "token=[", "--token ", "curl ", "curl -u a:'", "mysql ", "://a:", BEGIN, "é token"])(
    "of %j over and over is masked to its end",
    (filler) => {
      const text = `${(filler as string).repeat(200_000 / (filler as string).length)}\n"]\nghp_${TAIL}`;
      expect(maskText(text)).not.toContain("hunter2");
    },
  );
});

describe("JSON", () => {
  test("is masked by the names of its keys and the shapes of its strings", () => {
    const given = {
      key: "email",
      headers: { Authorization: "x", "X-Api-Key": "x", accept: "text/plain" },
      list: [{ credentials: { user: "x", pins: [1, null] } }, "kept", { refreshToken: 12, tokens: 12 }],
      argv: ["--password", "x", "kept"],
      note: 'sent {"token":"x"}',
      hasPassword: true,
    };
    expect(JSON.parse(maskJson(JSON.stringify(given, null, 1)))).toEqual({
      ...given,
      headers: { Authorization: "***", "X-Api-Key": "***", accept: "text/plain" },
      list: [{ credentials: { user: "***", pins: ["***", null] } }, "kept", { refreshToken: "***", tokens: 12 }],
      argv: ["--password", "***", "kept"],
      note: 'sent {"token":"***"}',
    });
  });

  test("is masked whatever its escapes or depth, and keeps every digit", () => {
    expect(maskJson('{"tok\\u0065n":"x","n":12345678901234567890}')).toBe(
      '{"tok\\u0065n":"***","n":12345678901234567890}',
    );
    expect(maskJson('["\\ud800 password=hunter2"]')).not.toContain("hunter2");
    const nested = (value: string) => `${"[".repeat(100_000)}{"token":"${value}"}${"]".repeat(100_000)}`;
    expect(maskJson(nested("x")) === nested("***")).toBe(true);
  });
});

test("an error's own content is masked, as is the event of a partial result that failed", async () => {
  const error = { message: "password: hunter2" };
  const fail = tool({
    name: "fail",
    description: "Fails.",
    async run(_input, context) {
      await context.emitResult({ status: "error", error });
      await context.emitResult({ status: "unknown", message: error.message });
      await context.finish({ status: "error", error }, { content: "Sent --password hunter2" });
    },
  });
  const runtime = runtimeWith({ tools: [fail()] });
  const { id, content } = await runtime.call({ name: "fail" });
  expect(content).toBe("Sent --password ***");
  expect(await emitted(runtime, id)).toEqual([
    ["result", { status: "error", error: { code: "tool_error", message: "password: ***" } }],
    ["result", { status: "unknown", message: "password: ***" }],
  ]);
});

test("an undo's error is masked, as is the warning of it", async () => {
  const warned = new Promise<Error>((resolve) => process.once("warning", resolve));
  const hold = defineTool({
    name: "hold",
    description: "Holds a seat.",
    execute: async (_input, context) => void (await context.registerUndo("release", {})),
  });
  const release = () => Promise.reject(new Error("Refused password: hunter2"));
  const transaction = await runtimeWith({ tools: [hold], undo: { release } }).begin();
  await transaction.call({ name: "hold" });
  expect((await transaction.rollback()).undoErrors).toMatchObject([{ message: "Refused password: ***" }]);
  expect((await warned).message).toContain("Refused password: ***");
});
