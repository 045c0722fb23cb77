// MCP over a child's standard input and output. The SDK's own transport leaves the child running if this process is
// killed, and never ends what the child has started, such as the server behind `npx`.

import { once } from "node:events";
import { type JSONRPCMessage, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import crossSpawn from "cross-spawn";
import { type Group, spawnGroup } from "../../../environments/remote/process/group.js";
import { deferred } from "../../../shared/deferred.js";
import { waitAtMost } from "../../../shared/timers.js";
import { parseObject } from "../../../values/json.js";
import { MESSAGE_BYTES } from "../../options.js";
import { withoutNullMeta } from "../../remote/null-meta.js";
import { WholeLines } from "../../remote/whole-lines.js";
import type { StdioEntry } from "../config/entry.js";

/** How long the child has to stop once its input has ended, and then again after SIGTERM. */
const STOP_MS = 500;

export class ChildTransport implements Transport {
  onclose: Transport["onclose"];
  onerror: Transport["onerror"];
  onmessage: Transport["onmessage"];
  /** The SDK tells a stdio transport by this and `pid`. */
  readonly stderr = null;
  /** Why the child is gone, once it is. */
  ending: string | undefined;
  readonly #entry: StdioEntry;
  readonly #lines = new WholeLines(MESSAGE_BYTES);
  readonly #closed = deferred();
  #group: Group | undefined;

  constructor(entry: StdioEntry) {
    this.#entry = entry;
  }

  get pid(): number | undefined {
    return this.#group?.leader.pid;
  }

  async start(): Promise<void> {
    const { command, args, cwd, env } = this.#entry;
    const options = { cwd, env: { ...getDefaultEnvironment(), ...env } };
    this.#group = spawnGroup(command, args, { ...options, stdio: ["pipe", "pipe", "inherit"] }, crossSpawn);
    const { leader } = this.#group;
    leader.stdin?.on("error", () => {});
    leader.stdout?.on("error", () => {}).on("data", (chunk: Buffer) => this.#read(chunk));
    leader.on("error", (error) => {
      const advice = /\s/.test(command) ? " If it has arguments, they go in args." : "";
      this.ending ??= `Its command can't be run in ${cwd} (${error.message}).${advice}`;
    });
    leader.on("exit", (code, signal) => {
      this.ending ??= signal ? `It was ended by ${signal}.` : `It exited with code ${code}.`;
      // A process that has left the group may still hold the pipe open.
      setTimeout(() => leader.stdout?.destroy(), STOP_MS).unref();
    });
    leader.on("close", () => {
      this.#closed.resolve();
      this.onclose?.();
    });
    await once(leader, "spawn");
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const stdin = this.#group?.leader.stdin;
    if (!stdin?.writable || this.ending) throw new Error("Not connected");
    stdin.write(serializeMessage(message));
  }

  async close(): Promise<void> {
    if (!this.#group) return;
    const { leader, kill } = this.#group;
    for (const stop of [() => leader.stdin?.end(), () => leader.kill(), kill]) {
      stop();
      await waitAtMost(STOP_MS, this.#closed.promise);
    }
  }

  #read(chunk: Buffer): void {
    const lines = this.#lines.add(chunk);
    if (this.#lines.isTooLong) {
      this.ending ??= `It sent a message of over ${MESSAGE_BYTES} bytes.`;
      this.#group?.kill();
      return;
    }
    for (const line of lines.toString().split("\n")) {
      // Servers log to their standard output, too. The client checks the shape of what is JSON.
      const message = line && parseObject(line);
      try {
        if (message) this.onmessage?.(withoutNullMeta(message as JSONRPCMessage));
      } catch (error) {
        this.onerror?.(error as Error);
      }
    }
  }
}
