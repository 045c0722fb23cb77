import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A proxy on loopback to a PostgreSQL store, whose connections can be told to misbehave. */
export async function faultyProxy(store: string) {
  const url = new URL(store);
  const port = Number(url.port);
  const sockets: Socket[] = [];
  const faults = { isSilent: false, resetsBelow: 0, losesAnswerTo: "", lostAnswers: 0 };
  const listener = createServer((client) => {
    const [number, database] = [sockets.length, connect(port, "127.0.0.1")];
    sockets.push(client, database);
    let losesAnswer = false;
    client.on("data", (data) => {
      losesAnswer = faults.losesAnswerTo !== "" && data.includes(faults.losesAnswerTo);
      if (number < faults.resetsBelow) client.resetAndDestroy();
      else if (!faults.isSilent) database.write(data);
    });
    database.on("data", (data) => {
      if (!losesAnswer) return void client.write(data);
      faults.lostAnswers++;
      client.destroy();
    });
    for (const socket of [client, database]) socket.on("error", () => {});
    client.on("close", () => database.destroy());
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    listener.close();
  });
  url.port = `${(listener.address() as AddressInfo).port}`;
  return { url: url.href, faults, forget: () => (faults.resetsBelow = sockets.length) };
}
