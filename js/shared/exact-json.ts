// JSON whose long numbers keep their digits, for showing a call. Node 20 has no `JSON.rawJSON`, so between parsing and
// writing, such a number is a string with a random prefix.

/** More digits than a double is sure to hold, or an exponent at which it holds fewer. */
const MAY_ROUND = /[\d.]{16}|\de-\d{3}/i;
const TOKEN = /\\.|"|-?\d[\d.e+-]*/gi;

let prefix: string | undefined;

/** The value is only for `stringifyExactly` to write. */
export function parseExactly(json: string): unknown {
  let isInString = false;
  const quoted = json.replace(TOKEN, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString || !MAY_ROUND.test(token) || String(Number(token)) === token) return token;
    prefix ??= crypto.randomUUID();
    return `"${prefix}${token}"`;
  });
  return JSON.parse(quoted);
}

export function stringifyExactly(value: unknown, indent?: number): string {
  const json = JSON.stringify(value, undefined, indent);
  return prefix ? json?.replace(new RegExp(`"${prefix}([^"]+)"`, "g"), "$1") : json;
}

/** Parses a page of calls, and their arguments exactly. */
export function parseCallPage(json: string): unknown {
  const page = JSON.parse(json);
  if (!MAY_ROUND.test(json)) return page;
  const { calls } = parseExactly(json) as { calls: Record<string, unknown>[] };
  for (const [at, call] of calls.entries()) {
    for (const key of ["input", "editedInput"]) if (key in call) page.calls[at][key] = call[key];
  }
  return page;
}
