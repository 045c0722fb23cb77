// Takes a script out of its Markdown fence.

import { unreadable } from "../errors.js";

/** Code has no such line, unless in a comment: a template would have to escape it. */
const FENCE = /^[ \t]*`{3,}(?:[ \t]*([\w+#-]+)[ \t]*$|(?:javascript|typescript|js|ts)\b)?|`{3,}(?![\s\S])/gim;
const LANGUAGES = /^(javascript|typescript|[cm]?[jt]sx?|node|nodejs|text|code|tool_code)$/i;
const LOOKS_LIKE_CODE = /;[ \t]*$|^[ \t]*(await|const|let|var|return)\b/m;

export function withoutFence(text: string): string {
  if (!text.includes("```")) return text;
  const [opening, closing, third] = text.trimEnd().matchAll(FENCE);
  if (!opening) return text;
  const before = text.slice(0, opening.index);
  if (before.includes("/*")) return text;
  const language = opening[1];
  if (language && !LANGUAGES.test(language)) throw unreadable(`Write JavaScript or TypeScript, not ${language}.`);

  const start = opening.index + opening[0].length;
  if (!closing) return before + text.slice(start);
  const after = text.slice(closing.index + closing[0].length);
  if (third || LOOKS_LIKE_CODE.test(before) || LOOKS_LIKE_CODE.test(after)) {
    throw unreadable("Send one script, with no Markdown around it.");
  }
  return lineBreaksOf(before) + text.slice(start, closing.index);
}

export function lineBreaksOf(text: string): string {
  return text.replace(/[^\n\r\u2028\u2029]+/g, "");
}
