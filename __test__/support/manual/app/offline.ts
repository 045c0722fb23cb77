// Ends a process that connects to any host but loopback. `fetch` and `node:http` both connect through this method.

import { Socket } from "node:net";

Socket.prototype.connect = new Proxy(Socket.prototype.connect, {
  apply(connect, socket, parameters: unknown[]) {
    const [first, second] = parameters.flat();
    const host: unknown = typeof first === "object" && first !== null ? Reflect.get(first, "host") : second;
    if (typeof host === "string" && !["127.0.0.1", "localhost"].includes(host)) {
      // An error could be caught, and pass for a tool's failure.
      console.error(`A snippet tried to reach ${host}.`);
      process.exit(1);
    }
    return Reflect.apply(connect, socket, parameters);
  },
});
