import type { ServerResponse } from "node:http";
import { type OpenApiToolsOptions, openApiTools } from "toolbay/openapi";
import { receiver } from "./receiver.js";
import { open } from "./runtime.js";

export const documentOf = (paths: object, rest: object = {}) => ({ openapi: "3.0.3", paths, ...rest });
export const json = (response: ServerResponse, value: unknown, status = 200) =>
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));

/** A document's tools, with no approval, in front of a server on loopback. */
export async function api(
  document: object,
  options: OpenApiToolsOptions = {},
  answer?: Parameters<typeof receiver>[0],
) {
  const { url, received } = await receiver(answer);
  const tools = await openApiTools(document, { baseUrl: `${url}/v1/`, needsApproval: false, ...options });
  const runtime = open({ tools });
  const call = (name: string, input: object = {}) => runtime.call({ name, arguments: input });
  return { url, received, runtime, call };
}
