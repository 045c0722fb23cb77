// The body of a response that carries a call's frames as they happen.

import { encodeFrame, MAX_FRAME_BYTES, type RunnerFrame } from "../../environments/remote/protocol/frames.js";
import type { WireError } from "../../environments/remote/protocol/values.js";
import { maskText } from "../../native/index.js";
import { masked } from "../calls/records.js";

/** A blank line this often keeps a proxy from taking a quiet call for a dead one. */
const HEARTBEAT_MS = 15_000;
/** A caller that leaves this much unread is disconnected. */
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
    this.#write(encodeFrame(publicFrame(frame)));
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

/** A frame as it may leave the server, with no secret in its error. */
export function publicFrame(frame: RunnerFrame): RunnerFrame {
  if (frame.type === "threw") return { ...frame, error: publicWireError(frame.error) };
  if (!("outcome" in frame) || !frame.outcome || frame.outcome.status === "ok") return frame;
  const { outcome } = frame;
  const shown =
    "content" in frame && typeof frame.content === "string" ? { ...frame, content: maskText(frame.content) } : frame;
  if (outcome.status === "error") return { ...shown, outcome: { ...outcome, error: publicWireError(outcome.error) } };
  if (outcome.status === "unknown") return { ...shown, outcome: { ...outcome, message: maskText(outcome.message) } };
  return shown;
}

/** The stack is left out, as it names the server's files. */
function publicWireError({ stack: _stack, ...error }: WireError): WireError {
  return (masked(error) ?? { message: "The tool's error is too large to send." }) as WireError;
}
