// The body of a response that carries a call's frames as they happen.

import { encodeFrame, MAX_FRAME_BYTES, type RunnerFrame } from "../remote/protocol/frames.js";

/** A blank line this often keeps a proxy from taking a quiet call for a dead one. */
const HEARTBEAT_MS = 15_000;
/** A caller that has left this much unread is given up on. */
const MAX_BACKLOG_BYTES = 2 * MAX_FRAME_BYTES;

export class FrameStream {
  readonly body: ReadableStream<Uint8Array>;
  readonly #onLost: () => void;
  readonly #heartbeat = setInterval(() => this.#write(Buffer.from("\n")), HEARTBEAT_MS).unref();
  #controller: ReadableStreamDefaultController<Uint8Array> | undefined;

  /** `onLost` is called if the caller goes away before the stream has ended. */
  constructor(onLost: () => void) {
    this.#onLost = onLost;
    this.body = new ReadableStream<Uint8Array>(
      {
        start: (controller) => {
          this.#controller = controller;
        },
        cancel: () => this.#lose(),
      },
      { highWaterMark: MAX_BACKLOG_BYTES, size: (chunk) => chunk.byteLength },
    );
  }

  send(frame: RunnerFrame): void {
    this.#write(encodeFrame(withoutStack(frame)));
  }

  end(): void {
    clearInterval(this.#heartbeat);
    this.#controller?.close();
    this.#controller = undefined;
  }

  #write(bytes: Uint8Array): void {
    this.#controller?.enqueue(bytes);
    if ((this.#controller?.desiredSize ?? 0) >= 0) return;
    this.#controller?.error(new Error("The caller has stopped reading."));
    this.#lose();
  }

  #lose(): void {
    this.#controller = undefined;
    this.end();
    this.#onLost();
  }
}

/** A stack tells of the server's files, which are none of a caller's business. */
export function withoutStack(frame: RunnerFrame): RunnerFrame {
  if (frame.type === "threw") return { ...frame, error: { ...frame.error, stack: undefined } };
  if (!("outcome" in frame) || frame.outcome?.status !== "error") return frame;
  return { ...frame, outcome: { status: "error", error: { ...frame.outcome.error, stack: undefined } } };
}
