// Calls a second over HTTP: `toolbay serve` beside a bare Hono handler that checks a key, validates and runs the same tool.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { defineTool } from "toolbay";
import { z } from "zod";
import { median } from "./measure.mjs";

const CONNECTIONS = 32;
const REQUESTS = 5000;
const ROUNDS = 11;
const WARM_UP = 3;

const input = z.object({ city: z.string(), days: z.number().int(), units: z.enum(["metric", "imperial"]) });
const execute = async (/** @type {z.infer<typeof input>} */ args) => args;
const args = { city: "Lisbon", days: 3, units: "metric" };

/** This file is also the module that Toolbay serves. */
export const forecast = defineTool({ name: "forecast", input, execute });

function serveBare() {
  const key = "bare";
  const app = new Hono().post("/v1/calls", async (context) => {
    if (context.req.header("authorization") !== `Bearer ${key}`) return context.json({}, 401);
    const call = await context.req.json();
    const value = await execute(input.parse(call.arguments));
    return context.json({
      id: crypto.randomUUID(),
      name: call.name,
      status: "ok",
      value,
      content: JSON.stringify(value),
    });
  });
  serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) =>
    console.log(JSON.stringify({ url: `http://127.0.0.1:${port}`, key })),
  );
}

/**
 * A client on bare sockets, so that the server is what is measured. It checks every answer.
 * @param {{ url: string, key: string }} server
 */
async function callsPerSecond({ url, key }) {
  const { host, hostname, port } = new URL(url);
  const body = JSON.stringify({ name: "forecast", arguments: args });
  const head = [`Host: ${host}`, `Authorization: Bearer ${key}`, "Content-Type: application/json"].join("\r\n");
  const request = `POST /v1/calls HTTP/1.1\r\n${head}\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const expected = `"value":${JSON.stringify(args)}`;
  let left = REQUESTS;
  const drive = () => {
    const socket = connect(Number(port), hostname).setEncoding("latin1");
    const next = () => (left-- > 0 ? socket.write(request) : socket.end());
    let answer = "";
    socket.on("connect", next).on("data", (chunk) => {
      answer += chunk;
      if (!answer.endsWith("}")) return;
      assert(answer.startsWith("HTTP/1.1 200") && answer.includes(expected), answer);
      answer = "";
      next();
    });
    return once(socket, "close");
  };
  const began = performance.now();
  await Promise.all(Array.from({ length: CONNECTIONS }, drive));
  assert(left <= 0, "The server hung up.");
  return REQUESTS / ((performance.now() - began) / 1000);
}

/** @param {string} self */
async function compare(self) {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-"));
  const cli = fileURLToPath(new URL("../dist/cli/bin.js", import.meta.url));
  const flags = ["--port", "0", "--store", join(folder, "bench.db"), "--rate", "1000000", "--json"];
  const contenders = Object.entries({
    "bare Hono": [self, "bare"],
    "toolbay serve": [cli, "serve", self, ...flags],
  }).map(([name, command]) => {
    const child = spawn(process.execPath, command, { stdio: ["ignore", "pipe", "ignore"] });
    const ready = once(child.stdout, "data").then(([printed]) => JSON.parse(printed));
    return { name, child, ready, exited: once(child, "exit"), rates: /** @type {number[]} */ ([]) };
  });
  try {
    for (let round = -WARM_UP; round < ROUNDS; round++) {
      for (const { ready, rates } of contenders) {
        const rate = await callsPerSecond(await ready);
        if (round >= 0) rates.push(rate);
      }
    }
  } finally {
    for (const { child } of contenders) child.kill();
    await Promise.all(contenders.map(({ exited }) => exited));
    rmSync(folder, { recursive: true });
  }
  console.log(`\nA plain call over HTTP, on ${CONNECTIONS} connections`);
  const base = median(contenders[0]?.rates ?? []);
  for (const { name, rates } of contenders) {
    const rate = median(rates);
    console.log(`  ${name.padEnd(44)}${rate.toFixed(0).padStart(9)} /s ${(rate / base).toFixed(2).padStart(7)}x`);
  }
}

const self = fileURLToPath(import.meta.url);
if (process.argv[1] === self) await (process.argv[2] === "bare" ? serveBare() : compare(self));
