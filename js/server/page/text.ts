// Text that a model, a tool or a user wrote, shown so that every character of it can be seen.

import { button, element } from "./dom.js";

/** What has no shape, passes for a space, or reorders its neighbours. */
const UNSEEN = /((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc])/gu;
const FIRST_CHARS = 1000;
const MORE_CHARS = 10_000;

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

function markOf(character: string): HTMLElement {
  if (character === "\n") return element("span", { class: "line-break" }, "\n");
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return element("span", { class: "unseen" }, `U+${code}`);
}

function reveal(text: string): (Node | string)[] {
  return text.split(UNSEEN).map((part, index) => (index % 2 ? markOf(part) : part));
}

/** The nearest place to cut that isn't inside a surrogate pair. */
function cutAt(text: string, index: number): number {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff ? index + 1 : index;
}

export function shorten(text: string, chars: number): string {
  return text.length > chars ? `${text.slice(0, cutAt(text, chars))}…` : text;
}

/** One line, for a name or a preview. */
export function line(text: string, chars = 256): HTMLElement {
  return element("bdi", { class: "line", dir: "ltr" }, ...reveal(shorten(text, chars)));
}

/** All of a text. A long one is folded behind a button that says how much is left. */
export function passage(text: string): HTMLElement {
  const whole = element("bdi", { class: "passage", dir: "ltr" });
  const more = button("", () => unfold(MORE_CHARS), "fold");
  let shown = 0;
  function unfold(chars: number): void {
    const end = cutAt(text, shown + chars);
    more.before(...reveal(text.slice(shown, end)));
    shown = end;
    more.textContent = `Show more (${count(text.length - shown, "character")} folded)`;
    if (shown >= text.length) removeFold(more, whole);
  }
  whole.append(more);
  unfold(FIRST_CHARS);
  return whole;
}

/** Hands the focus to what was unfolded. */
export function removeFold(fold: HTMLElement, unfolded: HTMLElement): void {
  if (document.activeElement === fold) {
    unfolded.tabIndex = -1;
    unfolded.focus({ preventScroll: true });
  }
  fold.remove();
}

/** The same JSON, for a text field, where a character can only be made visible by escaping it. */
export function escapeUnseen(json: string): string {
  const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(UNSEEN, (found) => (found === "\n" ? found : found.split("").map(escapeUnit).join("")));
}
