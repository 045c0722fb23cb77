import type { CallLocals, Usage } from "./context.js";

/** Who runs a program or asks a brick's model. Inside a brick's tool, each field is that call's by default. */
export interface BrickCaller {
  readonly tenantId?: string | undefined;
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly locals?: CallLocals | undefined;
}

/** What a tool's context has of the brick that the tool is attached to. `Brick`, in `toolbay/agent`, is all of it. */
export interface ContextBrick {
  readonly name: string;
  /** Runs one of its programs, and gives the last action's result. */
  run<Value = unknown>(program: string, input?: unknown, options?: BrickCaller): Promise<Value>;
  readonly ai: {
    /** Asks its model, which is offered the brick's tools and programs. */
    ask(
      prompt: string,
      options?: BrickCaller & { readonly system?: string | undefined; readonly skills?: readonly string[] | undefined },
    ): Promise<{ readonly text: string; readonly usage: Usage }>;
  };
}
