import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { eventually, SAMPLE_TOOLS, start, toolLog } from "../support/api.js";

test("requests that arrive together get their own answers, whether or not their bodies are whole", async () => {
  const { store, starts } = toolLog();
  const { url, key } = await start(["serve", SAMPLE_TOOLS, "--store", store]);
  const { host, hostname, port } = new URL(url);
  const request = (tag: string, isChunked = false): string => {
    const body = JSON.stringify({ name: "look", arguments: { tag }, callId: tag });
    const head = `POST /v1/calls HTTP/1.1\r\nHost: ${host}\r\nAuthorization: Bearer ${key}\r\nContent-Type: application/json`;
    const size = Buffer.byteLength(body);
    if (!isChunked) return `${head}\r\nContent-Length: ${size}\r\n\r\n${body}`;
    return `${head}\r\nTransfer-Encoding: chunked\r\n\r\n${size.toString(16)}\r\n${body}\r\n0\r\n\r\n`;
  };
  const socket = connect(Number(port), hostname).setEncoding("utf8");
  onTestFinished(() => void socket.destroy());
  let received = "";
  socket.on("data", (chunk) => {
    received += chunk;
  });
  const answered = () => Array.from(received.matchAll(/"callId":"([^"]+)"/g), ([, tag]) => tag);

  const all = request("crème") + request("chunked", true) + request("split");
  socket.write(all.slice(0, -5));
  await eventually(() => expect(answered()).toEqual(["crème", "chunked"]));
  socket.write(all.slice(-5));
  await eventually(() => expect(answered()).toEqual(["crème", "chunked", "split"]));
  expect(starts().sort()).toEqual(["chunked", "crème", "split"]);
});
