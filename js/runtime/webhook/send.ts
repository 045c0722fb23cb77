// Posts one notice, signed by the Standard Webhooks scheme.

import { createHmac } from "node:crypto";
import { codeOf } from "../../shared/errors.js";
import { stringifyExactly } from "../../shared/exact-json.js";
import type { Notice } from "../approval-types.js";
import { CHAT_BODIES, summary } from "./chat.js";
import type { WebhookOptions } from "./index.js";

interface Endpoint extends Pick<WebhookOptions, "link" | "body"> {
  readonly url: URL;
  /** In base64. */
  readonly key: string | undefined;
  readonly headers: Headers;
}

export async function send(endpoint: Endpoint, notice: Notice, signal: AbortSignal): Promise<void> {
  const link = typeof endpoint.link === "function" ? endpoint.link(notice) : endpoint.link;
  const linked = link === undefined ? notice : { ...notice, link: new URL(link).href };
  const write = typeof endpoint.body === "string" ? CHAT_BODIES[endpoint.body] : endpoint.body;
  const body = stringifyExactly(write ? await write(linked, summary(notice)) : linked);
  if (body === undefined) return;

  const [headers, timestamp] = [new Headers(endpoint.headers), String(Math.floor(Date.now() / 1000))];
  headers.set("content-type", "application/json");
  headers.set("webhook-id", notice.noticeId);
  headers.set("webhook-timestamp", timestamp);
  if (endpoint.key !== undefined) {
    const hmac = createHmac("sha256", Buffer.from(endpoint.key, "base64"));
    headers.set("webhook-signature", `v1,${hmac.update(`${notice.noticeId}.${timestamp}.${body}`).digest("base64")}`);
  }

  // A chat service's path is its credential, so errors name only the origin.
  const { origin } = endpoint.url;
  const response = await fetch(endpoint.url, { method: "POST", headers, body, signal, redirect: "manual" }).catch(
    (error: Error) => {
      const why = codeOf(error.cause) ?? (error.cause instanceof Error ? error.cause.message : error.message);
      throw new Error(`The webhook at ${origin} could not be reached: ${why}.`);
    },
  );
  await response.body?.cancel().catch(() => {});
  if (response.ok) return;
  const advice = response.headers.has("location") ? " Redirects are not followed: give webhook the final URL." : "";
  throw new Error(`The webhook at ${origin} answered ${response.status}.${advice}`);
}
