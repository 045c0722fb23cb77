import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

/** A loopback server, which is stopped when the test ends. */
export async function listen(listener: RequestListener, port = 0) {
  const server = createServer(listener).listen(port, "127.0.0.1");
  await once(server, "listening");
  const stop = () => new Promise<unknown>((closed) => server.close(closed).closeAllConnections());
  onTestFinished(async () => void (await stop()));
  const address = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${address.port}`, port: address.port, stop };
}
