/** Errors of looking up the host, connecting to it and checking its certificate. */
const BEFORE_SENDING =
  /^(?:ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|UNABLE_TO_VERIFY_LEAF_SIGNATURE)$|CERT|^ERR_SSL_WRONG_VERSION/;

type SystemError = {
  readonly code?: unknown;
  readonly syscall?: unknown;
  readonly message?: unknown;
  readonly cause?: unknown;
};

/** Whether what `fetch` threw shows that the request never reached its server. */
export function wasNeverSent(thrown: unknown): boolean {
  const error = Object(thrown) as SystemError;
  const { code, syscall, message } =
    typeof error.cause === "object" && error.cause ? (error.cause as SystemError) : error;
  // `fetch` refuses the ports of other protocols.
  return syscall === "connect" || message === "bad port" || BEFORE_SENDING.test(String(code));
}
