// What a command is given, and what it gives back.

import type { ParseArgsConfig } from "node:util";

export interface Invocation {
  readonly positionals: readonly string[];
  readonly flags: Readonly<Record<string, string | boolean | undefined>>;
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
  readonly flags: NonNullable<ParseArgsConfig["options"]>;
  run(invocation: Invocation): Promise<Output>;
}

/** The module of a command that goes on until it is stopped exports `serve` in place of `run`. */
export interface ServerCommand extends Pick<Command, "flags"> {
  /** Resolves to the exit code. */
  serve(invocation: Invocation, print: (output: Output) => Promise<unknown>): Promise<number>;
}

/** The command was typed wrongly. Exits 2. */
export class UsageError extends Error {
  readonly code = "usage";
}

/** Checks a command's positional arguments against their names. A name in brackets is optional. */
export function expectArguments({ positionals }: Invocation, ...names: string[]): void {
  const missing = names.slice(positionals.length).find((name) => !name.startsWith("["));
  if (missing) throw new UsageError(`${missing} is missing.`);
  const extra = positionals[names.length];
  if (extra !== undefined) throw new UsageError(`Unexpected argument ${JSON.stringify(extra)}.`);
}

/** One of the things that a command such as `keys` does. */
export interface Action {
  /** Its flags, besides those that all of the command's actions take. */
  readonly takes: readonly string[];
  readonly run: Command["run"];
}

/** Runs the action that the first argument names, on the other arguments. */
export function runAction(actions: Readonly<Record<string, Action>>, invocation: Invocation): Promise<Output> {
  const [[name = "", ...positionals], { flags }] = [invocation.positionals, invocation];
  const action = Object.hasOwn(actions, name) ? actions[name] : undefined;
  if (!action) throw new UsageError(`Give one of ${Object.keys(actions).join(", ")}.`);
  const others = Object.values(actions).flatMap(({ takes }) => takes);
  const stray = others.find((flag) => flag in flags && !action.takes.includes(flag));
  if (stray) throw new UsageError(`${name} takes no --${stray}.`);
  return action.run({ positionals, flags });
}

export function stringFlag({ flags }: Invocation, name: string): string | undefined {
  const value = flags[name];
  if (value === "") throw new UsageError(`--${name} needs a value.`);
  return typeof value === "string" ? value : undefined;
}

export function numberFlag(invocation: Invocation, name: string, least: number, most: number): number | undefined {
  const given = stringFlag(invocation, name);
  if (given === undefined) return undefined;
  if (/^\d+$/.test(given) && Number(given) >= least && Number(given) <= most) return Number(given);
  throw new UsageError(`--${name} takes a whole number from ${least} to ${most}.`);
}
