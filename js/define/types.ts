import type { FACTORY, TOOL } from "./brand.js";
import type { ResultHook } from "./call.js";
import type { ComponentImplementation, ComponentSpec } from "./component.js";
import type { CallerContext, Context, Trust } from "./context.js";
import type { Environment } from "./environment.js";
import type { Parsed, Schema, Unparsed } from "./infer.js";
import type { Yielding } from "./returned.js";

/** What a tool's author says of its effects. Hooks and MCP clients read these, and only the sandbox checks them. */
export interface Annotations {
  readonly readOnly?: boolean;
  readonly destructive?: boolean;
  readonly idempotent?: boolean;
  /** Whether its arguments can reach outsiders, as a URL does. */
  readonly openWorld?: boolean;
}

/** How a call is repeated after a `retryable` error. All attempts share one `idempotencyKey` and one deadline. */
export interface Retry {
  /** How many times the tool may run, the first included. */
  readonly attempts: number;
  /** The wait before the second attempt, which then doubles. 200 by default. */
  readonly backoffMs?: number | undefined;
}

/** How much of a result the model gets. Sizes are of the JSON text, in UTF-8. */
export interface ResultPolicy {
  /** Up to this, all of it. 10 KiB by default. */
  readonly inlineBytes?: number;
  /** Up to this, a summary and an id for `read_result`; past it, a URL too. 100 KiB by default. */
  readonly spillBytes?: number;
  /** How long a stored result can be read. A day by default. */
  readonly keepMs?: number;
}

/** The runtime itself runs a tool in `host` or `wasm`. Those environments hold this under their brand. */
export type EnvironmentSpec =
  | { readonly kind: "host" }
  | { readonly kind: "wasm"; readonly grants: object }
  | { readonly kind: "elsewhere"; readonly environment: Environment };

/** A tool that is ready for a runtime. */
export interface Tool<Name extends string = string, Value = unknown, Input = unknown> {
  readonly name: Name;
  readonly description: string;
  readonly [TOOL]: ToolSpec & { readonly valueType?: Value; readonly inputType?: Input };
}

/**
 * Makes a tool, given its options and where it runs. A list of tools also takes it uncalled. Options that have methods
 * or getters, such as a client, aren't copied. Those of a component or a plain JSON Schema must be JSON. Their schema
 * can't be asynchronous, since a factory can't wait.
 */
export interface ToolFactory<
  Name extends string = string,
  Value = unknown,
  Options = Record<never, never>,
  Input = unknown,
> {
  (
    ...placement: Record<never, never> extends Options ? [options?: Placement<Options>] : [options: Placement<Options>]
  ): Tool<Name, Value, Input>;
  readonly [FACTORY]: FactorySpec;
}

export interface FactorySpec {
  readonly name: string;
}

type Placement<Options> = Options & { readonly env?: Environment | undefined };

type Awaitable<T> = T | PromiseLike<T>;
export type InputOf<Input> = Parsed<Input, Record<never, never>>;
type OptionsOf<Options> = Readonly<Parsed<Options, Record<never, never>>>;
export type HandlerContext<Output, Options> = Context<Unparsed<Output>, OptionsOf<Options>>;

type Approval<Input, Options> =
  boolean | ((input: InputOf<Input>, context: CallerContext<OptionsOf<Options>>) => Awaitable<boolean>);

/** The fields of both `tool` and `defineTool`. */
export interface Fields<Name, Input, Output, Options> {
  /** Letters, digits and `_ . : -`, 128 at most. */
  readonly name: Name;
  /** What the model is told of the tool. */
  readonly description?: string | undefined;
  /** Its arguments. Absent means that it takes none. */
  readonly input?: Input;
  /** Another name for `input`. */
  readonly inputSchema?: Input;
  /** Its value, which is checked before anyone sees it. */
  readonly output?: Output;
  readonly annotations?: Annotations | undefined;
  /** Whether a call needs a yes before it starts. */
  readonly needsApproval?: Approval<Input, Options> | undefined;
  /** Another name for `needsApproval`. */
  readonly requiresApproval?: Approval<Input, Options> | undefined;
  /** `"untrusted"` for a tool that returns what outsiders wrote. */
  readonly resultTrust?: Trust | undefined;
  /** Lets its calls run beside their neighbours in a turn, as those of a `readOnly` tool do. */
  readonly parallel?: boolean | undefined;
  /** In place of the runtime's `limits.timeoutMs`. `Infinity` for no deadline. */
  readonly timeoutMs?: number | undefined;
  /** In place of the runtime's size policy. */
  readonly results?: ResultPolicy | undefined;
  /** Repeats a call after a `retryable` error. Only for a tool that is `readOnly` or `idempotent`. */
  readonly retry?: Retry | undefined;
  /** How many of its calls may run at once in one runtime. The others wait. */
  readonly concurrency?: number | undefined;
}

export type Execute<Input, Output, Options, Returned, Checked> = (
  input: InputOf<Input>,
  context: HandlerContext<Output, Options>,
) => [Output] extends [undefined] ? Returned : Awaitable<Yielding<Checked>>;

/** What an `output` schema takes, as a `const` type parameter reads it. Only so does a returned "open" stay a literal. */
export type Fitting<Output> = DeepReadonly<Unparsed<Output>>;

type DeepReadonly<T> = T extends Date | Uint8Array | ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
  ? T
  : T extends object
    ? { readonly [Key in keyof T]: DeepReadonly<T[Key]> }
    : T;

/** Exactly one way to do the work. */
export type Work<Input, Output, Options, Returned, Checked> =
  | {
      /** Finishes only through `context.finish`, or by throwing. Otherwise it goes on in the background. */
      readonly run: (input: InputOf<Input>, context: HandlerContext<Output, Options>) => unknown;
      readonly execute?: never;
      readonly implementation?: never;
    }
  | {
      /** Finishes when it returns. */
      readonly execute: Execute<Input, Output, Options, Returned, Checked>;
      readonly run?: never;
      readonly implementation?: never;
    }
  | {
      /** A wasm component, from `component()`. */
      readonly implementation: ComponentImplementation;
      readonly run?: never;
      readonly execute?: never;
    };

export type Handler = (input: unknown, context: Context) => unknown;

/** What an app says of a tool. The core puts it on top of what the tool says of itself. */
export interface OverrideSpec
  extends Partial<
    Pick<ToolSpec, "annotations" | "resultTrust" | "parallel" | "timeoutMs" | "results" | "retry" | "concurrency">
  > {
  readonly needsApproval?: ToolSpec["needsApproval"] | undefined;
  readonly fixed?: Readonly<Record<string, unknown>> | undefined;
  readonly onToolResult?: ResultHook | undefined;
}

/** A checked definition, with its options and its place. */
export interface ToolSpec {
  readonly name: string;
  readonly description: string;
  readonly input: Schema | undefined;
  readonly output: Schema | undefined;
  readonly annotations: Annotations | undefined;
  readonly needsApproval: boolean | ((input: unknown, context: CallerContext<unknown>) => unknown);
  readonly resultTrust: Trust | undefined;
  readonly parallel?: boolean | undefined;
  readonly timeoutMs: number | undefined;
  readonly results: ResultPolicy | undefined;
  readonly retry?: Retry | undefined;
  readonly concurrency?: number | undefined;
  /** Those of a sandboxed tool's fields that the app wrote. The others are claims, which its grants may overrule. */
  readonly vouched?: OverrideSpec | undefined;
  /** From `override`, innermost first. It changes no other field but `name` and `description`. */
  readonly overrides?: readonly OverrideSpec[] | undefined;
  /** Its name before any override, by which its code is found. */
  readonly ownName?: string | undefined;
  readonly work:
    | { readonly kind: "run" | "execute"; readonly handler: Handler }
    | { readonly kind: "component"; readonly component: ComponentSpec }
    | { readonly kind: "builtin"; readonly root: string | undefined; readonly shared: boolean | undefined }
    | BoundWork;
  readonly options: object;
  /** The options before a library's schema parsed them, for a tool that is placed elsewhere. */
  readonly givenOptions?: object | undefined;
  /** A plain JSON Schema that `options` has yet to pass, since that needs the core. */
  readonly optionsSchema: object | undefined;
  readonly environment: EnvironmentSpec | undefined;
  /** For a tool that has something to load, install or connect to. The runtime's own methods call these. */
  readonly lifecycle?: { ready(): Promise<void>; close(): Promise<void> } | undefined;
  /** For a tool whose validator gives a wrapper: the input as its schema parsed it. */
  readonly parsedInput?: ((validated: unknown) => unknown) | undefined;
  /** What its context has as `brick`. */
  readonly brick?: object | undefined;
}

/**
 * Where a packaged tool's code is, in JSON that an environment understands. A packaged component also has `component`:
 * its path in the package, such as `./tool.wasm`, or `{ url, sha256 }`. A language that exports its metadata as JSON
 * may add the `deferred` of `BindOptions`.
 */
export interface PackagedImplementation {
  /** The package's name. */
  readonly package: string;
  /** Its exact version. */
  readonly version: string;
  /** What holds the code: an npm package's export, such as `./runtime`, or a Python module. */
  readonly entry: string;
  /** The name that the entry exports it under. */
  readonly export: string;
  readonly [field: string]: unknown;
}

/** The work of a tool from `bindTool`, whose schemas are plain JSON Schema. */
export interface BoundWork {
  readonly kind: "bound";
  readonly implementation: PackagedImplementation;
  /** The URL of the module that bound it, from which its package can be found. */
  readonly from: string | undefined;
  /** Whether `needsApproval: true` stands in for a predicate that only the implementation has. */
  readonly hasPredicate: boolean;
}
