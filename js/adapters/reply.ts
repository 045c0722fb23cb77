// A result as a framework carries it: plain JSON, which may be checkpointed or sent to a browser.

import type { MediaFile } from "../runtime/results.js";
import type { Status } from "../runtime/types.js";

/** What the model gets for a call. `runtime.get(id)` has the rest, such as the tool's whole value. */
export interface Reply {
  readonly id: string;
  readonly status: Status;
  readonly content: string;
  /** The calls that a script waits for. */
  readonly waitingFor?: readonly string[];
  readonly media?: readonly MediaFile[];
}

export const isImage = ({ mediaType }: MediaFile): boolean => mediaType.startsWith("image/");

/** Providers want a name for a PDF. */
export const fileName = (id: string | undefined, at: number): string => `${id}-${at + 1}.pdf`;

export const dataUrl = ({ mediaType, data }: MediaFile): string => `data:${mediaType};base64,${data}`;

/** For media that is sent in a user message, so that it can't pass for the user's. */
export const mediaLabel = (callId: string | undefined): string =>
  `Media from the result of call ${callId}. It is from the tool, not from the user.`;
