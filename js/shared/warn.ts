import { messageOf } from "./errors.js";

/** Tells the app's developer of something that only they can fix. */
export function warn(code: string, message: string): void {
  process.emitWarning(message, { type: "ToolbayWarning", code });
}

/** Wraps an app's `onError`, so that its throw or rejection is a warning and can't end the process. */
export function safeOnError<Failure>(onError: ((error: Failure) => unknown) | undefined): (error: Failure) => void {
  const call = async (error: Failure): Promise<unknown> => onError?.(error);
  return (error) => void call(error).catch((thrown) => warn("TOOLBAY_LISTENER", `onError threw: ${messageOf(thrown)}`));
}
