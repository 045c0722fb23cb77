import { type CallOptions, type CallResult, defineTool, type Runtime, type RuntimeOptions, tool } from "toolbay";
import { never, open } from "./runtime.js";

const input = { type: "object", additionalProperties: true } as const;

/** Tools that note each start in `started`, as `name:n`, and give `n` back. `start` opens a runtime that has them. */
export function scriptTools(shared: RuntimeOptions = {}) {
  const started: string[] = [];
  const noting = (name: string, fields: object, work: (n: unknown) => unknown = (n) => n) =>
    defineTool({
      name,
      input,
      ...fields,
      execute({ n }) {
        started.push(`${name}:${n}`);
        return work(n);
      },
    });
  const tools = [
    noting("read", { annotations: { readOnly: true, openWorld: false } }),
    noting("browse", { annotations: { readOnly: true }, resultTrust: "untrusted" }),
    noting("pay", {}),
    noting("refund", { needsApproval: true }),
    noting("decline", {}, () => Promise.reject(new Error("The card was declined."))),
    noting("hang", { timeoutMs: 50 }, never),
    noting("hang_safely", { timeoutMs: 50, annotations: { idempotent: true } }, never),
    tool({
      name: "lose",
      input,
      async run({ n }, { finish }) {
        started.push(`lose:${n}`);
        await finish({ status: "unknown", message: "The line went dead." });
      },
    }),
  ];
  const start = (options: RuntimeOptions = {}): Runtime =>
    open({ scripts: true, ...shared, ...options, tools: [...tools, ...(options.tools ?? [])] });
  return { started, start };
}

export const run = (runtime: Runtime, code: string, options?: CallOptions): Promise<CallResult> =>
  runtime.call({ name: "run_script", arguments: { code } }, options);

/** The one call that a script waits for. */
export function waitedFor({ waitingFor = [], content }: CallResult): string {
  if (waitingFor.length !== 1) throw new Error(`The script waits for ${waitingFor.length} calls: ${content}`);
  return waitingFor[0] as string;
}
