// What a command is given, and what it gives back.

import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { ParseArgsConfig } from "node:util";

export type Flags = NonNullable<ParseArgsConfig["options"]>;

export interface Invocation {
  readonly positionals: readonly string[];
  /** The flags that take a value, which is never empty. */
  readonly values: Readonly<Record<string, string | undefined>>;
  /** The names of the boolean flags that were given. */
  readonly switches: ReadonlySet<string>;
}

/** A command's output, as JSON and as text. `--json` picks which is printed. */
export interface Output {
  readonly json: unknown;
  /** Control characters other than newlines are escaped when it is printed. */
  readonly text: string;
  /** Exits 1. */
  readonly failed?: boolean;
}

/** A command's module exports these two. */
export interface Command {
  /** Its own flags. Every command also takes `--json` and `--help`. */
  readonly flags: Flags;
  run(invocation: Invocation): Promise<Output>;
}

/** The module of a command that prints as it goes exports `serve` in place of `run`. */
export interface ServerCommand extends Pick<Command, "flags"> {
  /** Resolves to the exit code. `print` resolves to the error of a write that failed. */
  serve(invocation: Invocation, print: (output: Output) => Promise<unknown>): Promise<number>;
}

/** The command was typed wrongly. Exits 2. */
export class UsageError extends Error {
  readonly code = "usage";
}

/** Declares flags that take a value. */
export function valueFlags(...names: string[]): Flags {
  return Object.fromEntries(names.map((name) => [name, { type: "string" }]));
}

/** A command's positional arguments, checked against their names. A name in brackets is optional. */
export function expectArguments({ positionals }: Invocation, ...names: string[]): readonly string[] {
  const missing = names.slice(positionals.length).find((name) => !name.startsWith("["));
  if (missing) throw new UsageError(`${missing} is missing.`);
  const extra = positionals[names.length];
  if (extra !== undefined) throw new UsageError(`Unexpected argument ${JSON.stringify(extra)}.`);
  return positionals;
}

/** One of the things that a command such as `keys` does. */
export interface Action {
  /** Its flags, besides those that all of the command's actions take. */
  readonly takes: readonly string[];
  readonly run: Command["run"];
}

/** Runs the action that the first argument names, on the other arguments. */
export function runAction(actions: Readonly<Record<string, Action>>, invocation: Invocation): Promise<Output> {
  const [name = "", ...positionals] = invocation.positionals;
  const action = Object.hasOwn(actions, name) ? actions[name] : undefined;
  if (!action) throw new UsageError(`Give one of ${Object.keys(actions).join(", ")}.`);
  const others = Object.values(actions).flatMap(({ takes }) => takes);
  const stray = others.find(
    (flag) => (flag in invocation.values || invocation.switches.has(flag)) && !action.takes.includes(flag),
  );
  if (stray) throw new UsageError(`${name} takes no --${stray}.`);
  return action.run({ ...invocation, positionals });
}

export function numberFlag(invocation: Invocation, name: string, least: number, most: number): number | undefined {
  const given = invocation.values[name];
  if (given === undefined) return undefined;
  if (/^\d+$/.test(given) && Number(given) >= least && Number(given) <= most) return Number(given);
  throw new UsageError(`--${name} takes a whole number from ${least} to ${most}.`);
}

export const portFlag = (invocation: Invocation, name: string): number | undefined =>
  numberFlag(invocation, name, 0, 65_535);

/** The absolute path of an argument that must be a file. */
export function expectFile(given: string): string {
  const path = resolve(given);
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) throw new UsageError(`There is no file ${given}.`);
  return path;
}
