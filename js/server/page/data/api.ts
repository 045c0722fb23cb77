// The HTTP API, as the page uses it. Paths are relative, so that the server can be mounted under a prefix.

const REQUEST_MS = 30_000;
/** The server writes to an idle stream every 15 s. */
const SILENCE_MS = 40_000;

type Parse = (json: string) => unknown;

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

/** Whether a request that failed so may have been carried out all the same. */
export const isInDoubt = (error: unknown): boolean =>
  ["unreachable", "internal", "store_unavailable", "closed", "in_progress"].includes(codeOf(error) ?? "");

function unreachable(): never {
  throw new ApiError("unreachable", "The server can't be reached.");
}

export class Api {
  readonly #key: string;
  /** The `Idempotency-Key` of each request that is still without an answer. */
  readonly #unanswered = new Map<string, string>();
  readonly #closing = new AbortController();
  /** Fires on sign-out, or when the server refuses the key. In that case its reason is the server's error. */
  readonly closed = this.#closing.signal;

  constructor(key: string) {
    this.#key = key;
  }

  close(): void {
    this.#closing.abort();
  }

  /** Parameters that are blank are left out. */
  get<Answer>(
    path: string,
    parameters: Readonly<Record<string, string | number | undefined>> = {},
    parse?: Parse,
  ): Promise<Answer> {
    const given = Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
    return this.#request(given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path, {}, parse);
  }

  /** For a request that changes nothing. */
  post<Answer>(path: string, body: object, headers = {}): Promise<Answer> {
    return this.#request(path, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify(body),
    });
  }

  /** If the answer is lost, the same request gets it again, and isn't refused as a second decision. */
  async change(path: string, body: object = {}): Promise<void> {
    const request = JSON.stringify([path, body]);
    const key = this.#unanswered.get(request) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.#unanswered.set(request, key);
    await this.post(path, body, { "idempotency-key": key }).catch((error) => {
      if (!isInDoubt(error)) this.#unanswered.delete(request);
      throw error;
    });
    this.#unanswered.delete(request);
  }

  /** A body that may be large, so it has no deadline. */
  async download(path: string): Promise<Blob> {
    return (await this.#send(path, this.closed)).blob().catch(unreachable);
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

  async #request<Answer>(path: string, init: RequestInit, parse: Parse = JSON.parse): Promise<Answer> {
    const response = await this.#send(path, AbortSignal.timeout(REQUEST_MS), init);
    return response.text().then(parse).catch(unreachable) as Promise<Answer>;
  }

  async #send(path: string, signal: AbortSignal, init: RequestInit = {}): Promise<Response> {
    const response = await fetch(`v1/${path}`, {
      ...init,
      headers: { authorization: `Bearer ${this.#key}`, ...init.headers },
      cache: "no-store",
      signal: AbortSignal.any([signal, this.closed]),
    }).catch(unreachable);
    if (response.ok) return response;
    // A proxy's refusal has some other shape.
    const { code, message } = (await response.json().catch(unreachable))?.error ?? unreachable();
    if (typeof code !== "string") unreachable();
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
