/** At most `chars` of a text, and an ellipsis if there were more. */
export function clip(text: string, chars: number): string {
  return text.length > chars ? `${text.slice(0, chars).toWellFormed()}…` : text;
}

/** As `\uXXXX`. A character beyond U+FFFF takes two escapes, as in JSON. */
export function escaped(character: string): string {
  return character.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
