// Keeps every digit of a call's arguments from where they are read to where they are shown. They are ordinary numbers in
// between, and their digits are noted beside the object that holds them.

/** More digits than a double is sure to hold, or an exponent at which it holds fewer. It may also match within a string. */
const LONG_NUMBER = /[:,[]\s*(-?\d[\d.]{15}[\d.e+-]*|-?[\d.]+e-\d{3,})/gi;
const MAY_ROUND = /[\d.]{16}|\de-\d{3}/i;
const TOKEN = /\\.|"|-?\d[\d.e+-]*/gi;

type Fields = Record<string, unknown>;

const digits = new WeakMap<object, Map<string, string>>();
/** Node 20 has no `JSON.rawJSON`, so a number passes through `JSON` as a string with this random prefix. */
let prefix: string | undefined;

const isRounded = (token: string): boolean => String(Number(token)) !== token;

/** As `JSON.parse`. `stringifyExactly` later writes the numbers in any `input` or `editedInput` as they were. */
export function parseExactly(json: string): ReturnType<typeof JSON.parse> {
  const value = JSON.parse(json);
  if (json.includes('"input":') && hasRoundedNumber(json)) noteDigits(value, JSON.parse(quoteRoundedNumbers(json)));
  return value;
}

export function stringifyExactly(value: unknown, indent?: number): string {
  if (prefix === undefined) return JSON.stringify(value, undefined, indent);
  return JSON.stringify(value, quoteNotedNumber, indent)?.replace(new RegExp(`"${prefix}([^"]+)"`, "g"), "$1");
}

function hasRoundedNumber(json: string): boolean {
  for (const [, token] of json.matchAll(LONG_NUMBER)) if (isRounded(token as string)) return true;
  return false;
}

function quoteRoundedNumbers(json: string): string {
  let isInString = false;
  return json.replace(TOKEN, (token) => {
    if (token === '"') isInString = !isInString;
    return isInString || !MAY_ROUND.test(token) || !isRounded(token) ? token : `"${token}"`;
  });
}

function noteDigits(parsed: Fields, quoted: Fields): void {
  const pending: [Fields, Fields, boolean][] = [[parsed, quoted, false]];
  for (const [holder, written, isInInput] of pending) {
    for (const [key, field] of Object.entries(holder)) {
      const [isInput, token] = [isInInput || key === "input" || key === "editedInput", written[key]];
      if (typeof field === "object" && field !== null) pending.push([field as Fields, token as Fields, isInput]);
      else if (isInput && typeof field === "number" && typeof token === "string") {
        prefix ??= crypto.randomUUID();
        digits.set(holder, (digits.get(holder) ?? new Map()).set(key, token));
      }
    }
  }
}

/** A number that has been changed since is written as it is now. */
function quoteNotedNumber(this: object, key: string, field: unknown): unknown {
  const token = typeof field === "number" ? digits.get(this)?.get(key) : undefined;
  return token !== undefined && Number(token) === field ? prefix + token : field;
}
