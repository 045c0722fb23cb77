// The web's and Node's APIs in the sandbox. Node itself says what is right.
import { format } from "node:util";
import { expect, test } from "vitest";
import { guest, inNode, type Work } from "../support/engine.js";
import { emitted } from "../support/wasm.js";

const CASES: Record<string, Work> = {
  URL: ({ url }) => {
    const parsed = new URL("../é b?q=ü&q=2#h", "HTTPS://user:pw@Bücher.example:443/a/b/c");
    parsed.searchParams.append("x y", "a&b=+");
    return [
      [parsed, parsed.origin, parsed.pathname, parsed.searchParams.getAll("q"), parsed.searchParams.size],
      [URL.canParse("nope"), new URL("http://0x7f.1/").host, new URL("http://[0:0::1]:81").host],
      [[...new URLSearchParams("?a=%zz&b=1+2&c")], `${new URLSearchParams({ a: "😀" })}`],
      url.fileURLToPath("file:///a/b%20c"),
    ];
  },
  "TextEncoder and TextDecoder": () => {
    const bytes = new TextEncoder().encode("\ufeffa\0é😀\ud800");
    const streaming = new TextDecoder();
    const into = new Uint8Array(5);
    const fatal = (() => {
      try {
        return new TextDecoder("utf8", { fatal: true }).decode(Uint8Array.of(0xff));
      } catch (error) {
        return (error as Error).name;
      }
    })();
    return [
      [[...bytes], new TextDecoder().decode(bytes), new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes.buffer)],
      [...bytes].map((byte) => streaming.decode(Uint8Array.of(byte), { stream: true })).join(""),
      [fatal, new TextDecoder().decode(Uint8Array.of(0x61, 0xe2, 0x82, 0x62)), new TextDecoder().decode()],
      [new TextEncoder().encodeInto("aé😀", into), [...into]],
      new TextDecoder("utf-16le").decode(Uint8Array.of(0xff, 0xfe, 0x61, 0)),
      new TextDecoder("shift_jis").decode(Uint8Array.of(0x82, 0xa0)),
    ];
  },
  Buffer: ({ buffer }) => {
    const bytes = Buffer.from("\ufeffé😀?>>\ud800");
    const encodings = ["utf8", "hex", "base64", "base64url", "latin1", "utf16le"] as const;
    return [
      encodings.map((name) => [
        bytes.toString(name),
        Buffer.from(bytes.toString(name), name),
        bytes.toString(name, 3, 7),
      ]),
      ["YQ", "YQ==YQ", "Y Q\n==", "_-8", "Y", "*YWJj"].map((text) => Buffer.from(text, "base64")),
      [Buffer.byteLength("é😀"), Buffer.concat([bytes, Uint8Array.of(1)]).readUInt16BE(13), Buffer.alloc(3, "é")],
      [Buffer.isBuffer(bytes.subarray(1)), bytes instanceof Uint8Array, buffer.Buffer === Buffer, bytes.indexOf("?")],
      [btoa("é"), atob("6Q=="), `${Buffer.from([0xff, 0x61])}`],
    ];
  },
  structuredClone: () => {
    const original: Record<string, unknown> = { at: new Date(5), map: new Map([[1, /a/gi]]), bytes: Uint8Array.of(1) };
    original.self = original;
    const clone = structuredClone(original) as { at: Date; map: Map<number, RegExp>; self: unknown; bytes: Uint8Array };
    try {
      return structuredClone(() => {});
    } catch (error) {
      const copies = [clone.self === clone, clone.at !== original.at, clone.bytes instanceof Uint8Array];
      return [copies, clone.at, `${clone.map.get(1)}`, (error as Error).name];
    }
  },
  digests: async () => {
    const digest = (name: string) => crypto.subtle.digest(name, new TextEncoder().encode("_abc").subarray(1));
    const digests = await Promise.all(["SHA-1", "sha-256", "SHA-384", "SHA-512"].map(digest));
    return [digests.map((bytes) => Buffer.from(bytes).toString("hex")), await digest("MD4").catch(({ name }) => name)];
  },
  "the order of timers and microtasks": async ({ timers }) => {
    const order: unknown[] = [];
    setTimeout((word) => order.push(word), 60, "last");
    clearTimeout(Number(setTimeout(() => order.push("never"), 1)));
    setTimeout(() => Promise.resolve().then(() => order.push("between")), 1);
    setTimeout(() => order.push("second"), 1).unref();
    queueMicrotask(() => order.push("first"));
    let ticks = 0;
    await new Promise<void>((resolve) => {
      const interval = setInterval(() => ++ticks === 3 && resolve(clearInterval(interval)), 1);
    });
    return [await timers.setTimeout(80, "slept"), order, ticks];
  },
  AbortController: async ({ timers }) => {
    const controller = new AbortController();
    const either = AbortSignal.any([controller.signal, new AbortController().signal]);
    const heard: unknown[] = [];
    controller.signal.onabort = (event) => heard.push(event.type);
    controller.abort("why");
    controller.abort("again");
    const timeout = AbortSignal.timeout(1);
    const slept = await timers.setTimeout(5000, 0, { signal: timeout }).catch(({ name }) => name);
    return [heard, either.reason, AbortSignal.abort().reason.name, timeout.reason.name, slept];
  },
  "fetch's classes": async () => {
    const headers = new Headers({ B: " 1 ", "set-cookie": "a" });
    headers.append("b", "2");
    headers.append("set-cookie", "b");
    const form = new FormData();
    form.append("file", new File(["é", Uint8Array.of(33)], "a.txt", { type: "text/plain" }));
    const file = (await new Response(form).formData()).get("file") as File;
    const request = new Request("https://a.example/x", { method: "post", body: new URLSearchParams("a=1") });
    const response = Response.json({ a: 1 }, { status: 201 });
    return [
      [[...headers], headers.getSetCookie(), file.name, file.type, await file.text()],
      [request, headers, AbortSignal.abort(), file].map(({ constructor: { name } }) => name),
      [request.method, request.headers.get("content-type"), await request.clone().text(), request.bodyUsed],
      [response.ok, await response.json(), response.bodyUsed, await response.text().catch(({ name }) => name)],
    ];
  },
  "node:path": ({ path }) => [
    [path.join("a", "../..", "b\\c/"), path.resolve("/a", "b", "../c"), path.relative("/a/b", "/a/c/d")],
    [path.parse("/a/b.tar.gz"), path.basename("a/b.ts", ".ts"), path.posix.dirname("a")],
  ],
};

test.each(Object.entries(CASES))("%s works as in Node", async (_, work) => {
  expect(await (await guest()).run(work)).toEqual(await inNode(work));
});

test("console formats as Node does, and what it prints becomes events", async () => {
  const { runtime, call } = await guest();
  const { id } = await call(() => {
    console.log("%s: %d", "n", 1, { a: [new Map([[1, 2n]])] }, Buffer.from("a"), "\ud800");
    console.error(new TypeError("wrong"));
  });
  expect(await emitted(runtime, id)).toEqual([
    ["stdout", { text: `${format("%s: %d", "n", 1, { a: [new Map([[1, 2n]])] }, Buffer.from("a"), "\ufffd")}\n` }],
    ["stderr", { text: expect.stringMatching(/^TypeError: wrong\n +at /) }],
  ]);
});

test("process.env holds the environment's secrets, and nothing of the host's", async () => {
  const variables: Work = () => ({ ...process.env });
  expect(await (await guest({ secrets: { PIN: "1234" } })).run(variables)).toEqual({ PIN: "1234" });
  expect(await (await guest()).run(variables)).toEqual({});
});

test("what needs Intl is refused, and not answered in another format", async () => {
  const work: Work = () =>
    Promise.all(
      [
        async () => (1234.5).toLocaleString("de-DE"),
        async () => new Date(0).toLocaleTimeString(undefined, { timeZone: "Asia/Tokyo" }),
        async () => "10".localeCompare("9", undefined, { numeric: true }),
        async () => "a".localeCompare("b", "en"),
      ].map((attempt) => attempt().catch(String)),
    );
  const refused = expect.stringContaining("has no Intl");
  expect(await (await guest()).run(work)).toEqual([refused, refused, refused, -1]);
});

test("with no locale, text is sorted and numbers and dates are written as in en-US", async () => {
  const ascii = Array.from({ length: 95 }, (_, index) => String.fromCharCode(32 + index));
  const words = [
    ...ascii,
    ..."Zoe zoe Émile emile éa eb èa êa ëa a_b a-b aB Ab ab a10 a2 Ñu nz ça Яд ель".split(" "),
    "",
  ];
  const numbers = [0, -1234567.8915, 1.0005, 999.9996, 0.0005, -0.00004, 1e-9, 100, 1e21, 10.5];
  const times = [0, Date.UTC(2024, 9, 20, 15, 4, 5), Date.UTC(2005, 2, 5, 0, 0, 9)];
  const given = { words, numbers, times };
  const work: Work<typeof given> = (_, { words, numbers, times }) => [
    words.sort((a, b) => a.localeCompare(b)),
    [...numbers, 1 / 0, 0 / 0, -1234567n].map((number) => number.toLocaleString()),
    times.map((time) => new Date(time).toLocaleString()),
  ];
  expect(await (await guest()).run(work, given)).toEqual([
    words.toSorted(new Intl.Collator("en-US").compare),
    [...numbers, 1 / 0, 0 / 0, -1234567n].map((number) => number.toLocaleString("en-US")),
    times.map((time) => new Date(time).toLocaleString("en-US", { timeZone: "UTC" })),
  ]);
});
