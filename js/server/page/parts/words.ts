// Numbers, times and sizes, for people.

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const UNITS = [
  ["day", DAY, 2 * DAY],
  ["hour", HOUR, HOUR],
  ["minute", MINUTE, MINUTE],
  ["second", 1000, 1000],
] as const;

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 9 });

export const figure = (amount: number): string => numbers.format(amount);
export const count = (amount: number, noun: string): string => `${figure(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const dateOf = (time: number): string => dates.format(time);

/** A limit of forever is a time that no date can hold. */
export const isDate = (time: number | undefined): time is number => !Number.isNaN(new Date(time ?? NaN).getTime());

export function spanOf(ms: number): string {
  const [unit, size] = UNITS.find(([, , least]) => ms >= least) ?? [];
  return unit ? count(Math.round((10 * ms) / size) / 10, unit) : `${Math.max(0, Math.round(ms))} ms`;
}

export function ageOf(time: number): string {
  const ms = Date.now() - time;
  if (ms < MINUTE) return "now";
  if (ms < HOUR) return `${Math.floor(ms / MINUTE)} min`;
  return ms < 2 * DAY ? `${Math.floor(ms / HOUR)} h` : `${Math.floor(ms / DAY)} d`;
}

export function sizeOf(bytes: number): string {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
