/** An app whose seats are held at once and whose mail leaves on commit, with tools that a test can script. */
import { join } from "node:path";
import { type Context, defineTool, type RuntimeOptions, type Transaction } from "toolbay";
import { open, scratchFolder } from "./runtime.js";

export const STORES = { memory: () => undefined, sqlite: () => join(scratchFolder(), "bookings.db") };

type Work = (context: Context, input: Record<string, unknown>) => unknown;

export function bookingApp(options: RuntimeOptions = {}) {
  const seats = new Set<string>();
  const undone: string[] = [];
  const sent: [key: string, payload: unknown][] = [];
  const scripts: Work[] = [];
  const input = { type: "object", additionalProperties: true } as const;
  const execute = (given: Record<string, unknown>, context: Context) =>
    scripts[given.script as number]?.(context, given);
  const runtime = open({
    undo: {
      release: ({ seat }: { seat: string }) => {
        undone.push(seat);
        seats.delete(seat);
      },
    },
    effects: { mail: (payload, { key }) => sent.push([key, payload]) },
    ...options,
    tools: [
      defineTool({ name: "do", input, execute }),
      defineTool({ name: "gated", input, execute, needsApproval: true }),
      defineTool({ name: "browse", input, execute, resultTrust: "untrusted" }),
      defineTool({ name: "echo", input, execute: (given) => given }),
      ...(options.tools ?? []),
    ],
  });
  /** A call that does `work`. */
  const doing = (work: Work, fields: object = {}, name = "do") => ({
    name,
    arguments: { script: scripts.push(work) - 1, ...fields },
  });
  const hold = async (context: Context, seat: string) => {
    const undo = await context.registerUndo("release", { seat });
    seats.add(seat);
    return undo;
  };
  /** A call that holds a seat, notes that and stages a mail, then does `then`. */
  const booking = (seat: string, then: Work = () => ({ seat }), name = "do") =>
    doing(
      async (context, given) => {
        await hold(context, seat);
        await context.store.put("last", seat);
        await context.stageEffect("mail", { seat }, `mail-${seat}`);
        return then(context, given);
      },
      {},
      name,
    );
  const read = async (key: string, within: Pick<Transaction, "call"> | typeof runtime = runtime, tenantId?: string) =>
    (
      await within.call(
        doing(({ store }) => store.get(key)),
        { tenantId },
      )
    ).value;
  return { runtime, seats, undone, sent, doing, hold, booking, read };
}

export const fail =
  (message = "It broke.", fields = {}) =>
  () => {
    throw Object.assign(new Error(message), fields);
  };
