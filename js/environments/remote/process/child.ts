// One child process, which serves one call at a time.

import type { Socket } from "node:net";
import { messageOf } from "../../../define/errors.js";
import {
  encodeFrame,
  Lines,
  ProtocolError,
  parseRunnerFrame,
  type ReplyFrame,
  type RunnerFrame,
} from "../protocol/frames.js";
import { cancelFrame } from "../protocol/remote-call.js";
import type { ProcessSettings } from "../settings.js";
import { startGraceTimer } from "./grace-timer.js";
import { type Group, spawnGroup } from "./group.js";

/** How long the pipe is still read after an exit, if something that left the group holds it open. */
const DRAIN_MS = 1000;

/** What to start for a package's tools. */
export interface Program {
  readonly command: string;
  readonly args: readonly string[];
  /** Where it starts, if not in the workspace. */
  readonly cwd?: string;
}

interface OpenRequest {
  readonly onFrame: (frame: RunnerFrame) => void;
  readonly onEnd: (exitReason?: string) => void;
}

export class Child {
  /** Resolves once it is gone. */
  readonly exited: Promise<void>;
  /** How many calls it has completed. */
  served = 0;
  readonly #group: Group;
  readonly #input: Socket | undefined;
  readonly #output: Socket | undefined;
  readonly #graceMs: number;
  readonly #lines = new Lines();
  #request: OpenRequest | undefined;
  #endGrace: (() => void) | undefined;
  /** How it ended, in words that follow "The process". */
  #exitReason: string | undefined;

  constructor({ command, args, cwd }: Program, { workspace, variables, graceMs }: ProcessSettings) {
    // Frames have pipes of their own. What a tool prints goes to the app's stderr, as its stdout may carry MCP.
    const stdio = ["ignore", 2, 2, "pipe", "pipe"] as const;
    this.#group = spawnGroup(command, args, { cwd: cwd ?? workspace, env: { ...variables }, stdio: [...stdio] });
    this.#graceMs = graceMs;
    const { leader } = this.#group;
    // There are no pipes if the app has run out of files.
    [this.#input, this.#output] = (leader.stdio?.slice(3) ?? []) as Socket[];
    this.#input
      ?.on("error", () => {})
      .resume()
      .unref();
    this.#output
      ?.on("error", () => {})
      .on("data", (chunk: Buffer) => this.#read(chunk))
      .on("close", () => this.#killAfterGrace());

    this.exited = new Promise<void>((resolve) => {
      leader.on("error", (error) => {
        this.kill(`could not be started (${error.message})`);
        resolve();
      });
      leader.once("exit", (code, signal) => {
        this.#exitReason ??= signal ? `was ended by ${signal}` : `exited with code ${code}`;
        const timer = setTimeout(resolve, DRAIN_MS).unref();
        leader.once("close", () => resolve(clearTimeout(timer)));
      });
    }).then(() => {
      this.#input?.destroy();
      this.#output?.destroy();
      this.#request?.onEnd(this.#exitReason);
    });
  }

  get isAlive(): boolean {
    return this.#exitReason === undefined;
  }

  /** Sends an opening frame, and resolves once the child is idle again, or else to how it died. */
  request(opening: Buffer, signal: AbortSignal, onFrame: OpenRequest["onFrame"]): Promise<string | undefined> {
    if (!this.isAlive) return Promise.resolve(this.#exitReason);
    const cancel = (): void => {
      this.reply(cancelFrame(signal));
      this.#killAfterGrace();
    };
    return new Promise((resolve) => {
      const onEnd = (exitReason?: string): void => {
        signal.removeEventListener("abort", cancel);
        this.#endGrace?.();
        this.#request = this.#endGrace = undefined;
        if (exitReason === undefined) this.served++;
        resolve(exitReason);
      };
      this.#request = { onFrame, onEnd };
      signal.addEventListener("abort", cancel, { once: true });
      this.#input?.write(opening);
    });
  }

  reply(frame: ReplyFrame): void {
    this.#input?.write(encodeFrame(frame));
  }

  /** Whether it keeps the app alive. */
  hold(isHeld: boolean): void {
    for (const handle of [this.#group.leader, this.#output]) handle?.[isHeld ? "ref" : "unref"]();
  }

  kill(exitReason: string): void {
    this.#exitReason ??= exitReason;
    this.#group.kill();
  }

  #killAfterGrace(): void {
    if (!this.#request) this.kill("closed its pipe");
    else this.#endGrace ??= startGraceTimer(this.#graceMs, () => this.kill("did not stop, and was killed"));
  }

  #read(chunk: Buffer): void {
    try {
      for (const line of this.#lines.take(chunk)) {
        const frame = parseRunnerFrame(line);
        if (!frame) continue;
        if (!this.#request) throw new ProtocolError("it spoke between calls");
        if (frame.type === "finish" || frame.type === "threw") this.#killAfterGrace();
        if (frame.type === "idle") this.#request.onEnd();
        else this.#request.onFrame(frame);
      }
    } catch (error) {
      this.kill(`broke the protocol (${messageOf(error)}), and was killed`);
      this.#output?.destroy();
    }
  }
}
