// A result as a framework carries it: plain JSON, which may be checkpointed or sent to a browser.

import type { Provider } from "../runtime/provider.js";
import type { CallResult, Status } from "../runtime/types.js";

/** An image or a PDF, in base64. */
export interface Attachment {
  readonly mediaType: string;
  readonly data: string;
}

/** What the model gets for a call. `runtime.get(id)` has the rest, such as the tool's whole value. */
export interface Reply {
  readonly id: string;
  readonly status: Status;
  readonly content: string;
  readonly media?: readonly Attachment[];
}

export const isImage = ({ mediaType }: Attachment): boolean => mediaType.startsWith("image/");

/** Providers want a name for a PDF. */
export const fileName = (id: string | undefined, at: number): string => `${id}-${at + 1}.pdf`;

export const dataUrl = ({ mediaType, data }: Attachment): string => `data:${mediaType};base64,${data}`;

/** An adapter doesn't know the provider, so `strictest` picks the parts: the one whose media all the others take too. */
export function replyTo(result: CallResult, strictest: (() => Provider<"anthropic">) | undefined): Reply {
  const { id, status, content } = result;
  if (result.media.length === 0) return { id, status, content };
  const blocks = (strictest?.().followUp([result]) ?? []).flatMap(({ content }) =>
    Array.isArray(content) ? content : [],
  );
  const media = blocks.flatMap((block) =>
    "source" in block ? [{ mediaType: block.source.media_type, data: block.source.data }] : [],
  );
  const unsent = result.media.length - media.length;
  const note = unsent > 0 ? `\n[Not shown, as this API can't take it: ${unsent} of the result's media parts.]` : "";
  return { id, status, content: content + note, ...(media.length > 0 && { media }) };
}
