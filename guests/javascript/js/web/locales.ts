// With no `Intl`, QuickJS ignores a locale, a time zone or a currency, and gives other text than was asked for. So these
// methods refuse them, and otherwise do as Node does in `en-US`.

/** Unicode's order for the characters that come before digits and letters. */
const PUNCTUATION = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
const ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0327\u0328\u0304";

/** A sort asks for each text's key many times. */
const sortKeys = new Map<string, string>();
const MOST_SORT_KEYS = 100_000;

function rank(order: string, sign: string): string {
  return order.includes(sign) ? String.fromCharCode(order.indexOf(sign) + 2) : sign;
}

/** Letters count first, then accents, then case. */
function sortKey(given: string): string {
  const text = given.normalize("NFD");
  const lower = text.toLowerCase();
  const letters = lower.replace(/\p{Mn}/gu, "").replace(/[^a-z\d]/g, (sign) => rank(PUNCTUATION, sign));
  const accents = lower.replace(/\P{Mn}/gu, "\x01").replace(/\p{Mn}/gu, (sign) => rank(ACCENTS, sign));
  const key = [letters, accents, text.replace(/\P{Lu}/gu, "0").replace(/\p{Lu}/gu, "1"), text].join("\0");
  if (sortKeys.size >= MOST_SORT_KEYS) sortKeys.clear();
  sortKeys.set(given, key);
  return key;
}

Reflect.set(String.prototype, "localeCompare", function (this: string, other: unknown): number {
  const left = sortKeys.get(`${this}`) ?? sortKey(`${this}`);
  const right = sortKeys.get(`${other}`) ?? sortKey(`${other}`);
  return left < right ? -1 : Number(left > right);
});

const grouped = (digits: string): string => digits.replace(/\B(?=(?:\d{3})+$)/g, ",");

/** It rounds the shortest decimal that stands for the number, where `toFixed` would round its binary value. */
Reflect.set(Number.prototype, "toLocaleString", function (this: number): string {
  const value = this.valueOf();
  const sign = value < 0 || Object.is(value, -0) ? "-" : "";
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : `${sign}∞`;
  const [mantissa = "", exponent] = Math.abs(value).toExponential().split("e");
  const fourPlaces = Math.max(Number(exponent) + 5, 0);
  const thousandths = (BigInt(mantissa.replace(".", "").padEnd(fourPlaces, "0").slice(0, fourPlaces)) + 5n) / 10n;
  const fraction = `.${String(thousandths % 1000n).padStart(3, "0")}`.replace(/\.?0*$/, "");
  return sign + grouped(String(thousandths / 1000n)) + fraction;
});

Reflect.set(BigInt.prototype, "toLocaleString", function (this: bigint): string {
  return grouped(String(this));
});

for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"] as const) {
  const padded = Date.prototype[name];
  Reflect.set(Date.prototype, name, function (this: Date): string {
    return String(Reflect.apply(padded, this, [])).replace(/(?<![\d:])0+(?=\d)/g, "");
  });
}

/** Makes methods throw if they are given an argument at this position or later. */
function refuse(prototype: object, names: string[], position: number): void {
  for (const name of names) {
    const plain = Reflect.get(prototype, name);
    Reflect.set(prototype, name, function (this: unknown, ...given: unknown[]) {
      if (given.length > position && given.slice(position).some((argument) => argument !== undefined)) {
        throw new RangeError(`${name} can't take a locale or options in the sandbox, which has no Intl.`);
      }
      return Reflect.apply(plain, this, given);
    });
  }
}

refuse(Date.prototype, ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"], 0);
for (const { prototype } of [Number, BigInt, Array]) refuse(prototype, ["toLocaleString"], 0);
// Libraries name a locale here only so that every machine sorts alike.
refuse(String.prototype, ["localeCompare"], 2);
