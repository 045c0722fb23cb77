// The HTTP API, as the page uses it. Paths are relative, so that the server can be mounted under a prefix.

const REQUEST_MS = 30_000;
/** The server writes to an idle stream every 15 s. */
const SILENCE_MS = 40_000;

class ApiError extends Error {
  /** The server's code, or `unreachable`. */
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

export const codeOf = (error: unknown): string | undefined => (error instanceof ApiError ? error.code : undefined);
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

function unreachable(): never {
  throw new ApiError("unreachable", "The server can't be reached. Try again.");
}

export class Api {
  readonly #key: string;
  readonly #closing = new AbortController();
  /** Fires on sign-out, or when the server refuses the key. In that case its reason is the server's error. */
  readonly closed = this.#closing.signal;

  constructor(key: string) {
    this.#key = key;
  }

  close(): void {
    this.#closing.abort();
  }

  /** A GET, or with a body a POST. */
  async request<Answer>(path: string, body?: object): Promise<Answer> {
    const response = await this.#send(path, AbortSignal.timeout(REQUEST_MS), body);
    return response.json().catch(unreachable);
  }

  /** Resolves once the stream is open. `EventSource` can't send a header, and would need the key in its URL. */
  async stream<Event>(path: string, signal: AbortSignal): Promise<AsyncIterable<Event>> {
    const silence = new AbortController();
    let watchdog: number | undefined;
    const resetWatchdog = (): void => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => silence.abort(), SILENCE_MS);
    };
    resetWatchdog();
    const { body } = await this.#send(path, AbortSignal.any([signal, silence.signal]));
    return eventsOf<Event>(body ?? unreachable(), resetWatchdog);
  }

  async #send(path: string, signal: AbortSignal, body?: object): Promise<Response> {
    const response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${this.#key}`, ...(body && { "content-type": "application/json" }) },
      body: body ? JSON.stringify(body) : null,
      cache: "no-store",
      signal: AbortSignal.any([signal, this.closed]),
    }).catch(unreachable);
    if (response.ok) return response;
    // A proxy's refusal has some other shape.
    const { code, message } = (await response.json().catch(unreachable))?.error ?? unreachable();
    const error = new ApiError(code, message);
    if (code === "unauthorized") this.#closing.abort(error);
    throw error;
  }
}

/** The server writes each event's JSON on one line. A failure is the last event, and has no `type`. */
async function* eventsOf<Event>(body: NonNullable<Response["body"]>, resetWatchdog: () => void): AsyncGenerator<Event> {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    resetWatchdog();
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const event = line.startsWith("data: ") && JSON.parse(line.slice("data: ".length));
      if (event?.type) yield event;
    }
  }
}
