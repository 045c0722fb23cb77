// Text that a model, a tool or a user wrote, shown so that every character of it can be seen.

import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { useKeptFocus } from "./focus.js";
import { count } from "./words.js";

/** What has no shape, passes for a space, or reorders its neighbours. */
const UNSEEN = /((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc])/gu;
const FIRST_CHARS = 1000;
const FIRST_CODE_CHARS = 4000;
const MORE_CHARS = 10_000;

function markOf(character: string): ComponentChildren {
  if (character === "\n") return <span class="line-break">{character}</span>;
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return <span class="unseen">{`U+${code}`}</span>;
}

/** The characters in `except` are left as they are. */
export function reveal(text: string, except = ""): ComponentChildren {
  return text.split(UNSEEN).map((part, index) => (index % 2 && !except.includes(part) ? markOf(part) : part));
}

/** The nearest place to cut that isn't inside a surrogate pair. */
export function cutAt(text: string, index: number): number {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff ? index + 1 : index;
}

export function shorten(text: string, chars: number): string {
  return text.length > chars ? `${text.slice(0, cutAt(text, chars))}…` : text;
}

/** One line, for a name or a preview. */
export function Line({ text, chars = 256 }: { text: string; chars?: number }) {
  return (
    <bdi class="line" dir="ltr">
      {reveal(shorten(text, chars))}
    </bdi>
  );
}

export function Fold({ left, noun, onClick }: { left: number; noun: string; onClick(): void }) {
  if (left <= 0) return null;
  return (
    <button type="button" class="button fold" onClick={onClick}>
      Show more ({count(left, noun)} folded)
    </button>
  );
}

function useFolded(text: string, first: number, draw: (shown: string) => ComponentChildren): ComponentChildren {
  const [chars, setChars] = useState(first);
  const end = cutAt(text, chars);
  const shown = useMemo(() => draw(text.slice(0, end)), [text, end]);
  return (
    <>
      {shown}
      <Fold left={text.length - end} noun="character" onClick={() => setChars(end + MORE_CHARS)} />
    </>
  );
}

/** All of a text. A long one is folded behind a button that says how much is left. */
export function Passage({ text }: { text: string }) {
  return (
    <bdi class="passage" dir="ltr" ref={useKeptFocus()}>
      {useFolded(text, FIRST_CHARS, reveal)}
    </bdi>
  );
}

/** A script, with its lines numbered as its errors number them. */
export function Code({ text }: { text: string }) {
  const lines = (shown: string) => shown.split("\n").map((line) => <code>{reveal(line, "\t")}</code>);
  return (
    <div class="code" dir="ltr" ref={useKeptFocus()}>
      {useFolded(text, FIRST_CODE_CHARS, lines)}
    </div>
  );
}

/** The same JSON, for a text field, where a character can only be made visible by escaping it. */
export function escapeUnseen(json: string): string {
  const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(UNSEEN, (found) => (found === "\n" ? found : found.split("").map(escapeUnit).join("")));
}
