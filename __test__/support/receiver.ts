import type { ServerResponse } from "node:http";
import { listen } from "./loopback.js";

export const SECRET = `whsec_${Buffer.from("thirty-two bytes for a test key.").toString("base64")}`;

export interface Received {
  readonly path: string | undefined;
  readonly headers: Record<string, string>;
  readonly body: string;
}

/** A webhook's receiver on loopback, for one test. It keeps each request that arrives whole. */
export async function receiver(answer: (response: ServerResponse, request: Received) => unknown = (it) => it.end()) {
  const received: Received[] = [];
  const server = await listen((request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const whole = { path: request.url, headers: request.headers as never, body: String(Buffer.concat(chunks)) };
      received.push(whole);
      answer(response, whole);
    });
  });
  return { url: server.url, received };
}
