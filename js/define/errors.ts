import { messageOf } from "../shared/errors.js";
import { TOOL_ERROR } from "./brand.js";
import { suggest } from "./suggest.js";

export { messageOf };

/** What a tool may add to its error. `retryable` and `details` reach `result.error`. */
export interface ToolErrorOptions {
  readonly retryable?: boolean;
  readonly details?: unknown;
  readonly cause?: unknown;
}

const TOOL_ERROR_OPTIONS = ["retryable", "details", "cause"];

/** An error that says how much of it the model may see. */
export class ToolError extends Error {
  override readonly name = "ToolError";
  readonly code: "tool_error" | "internal";
  declare readonly retryable?: boolean;
  declare readonly details?: unknown;

  private constructor(code: ToolError["code"], message: string, options: ToolErrorOptions) {
    super(messageOf(message), causeIn(options));
    const unknown = Object.keys(options).find((key) => !TOOL_ERROR_OPTIONS.includes(key));
    if (unknown !== undefined) {
      throw misuse(`ToolError has no option ${unknown}. ${suggest(unknown, TOOL_ERROR_OPTIONS)}`);
    }
    this.code = code;
    if (options.retryable !== undefined) this.retryable = options.retryable;
    if (options.details !== undefined) this.details = options.details;
    Object.defineProperty(this, TOOL_ERROR, { value: code });
  }

  /** Like any throw: the model gets a cleaned hint. */
  static failed(message: string, options: ToolErrorOptions = {}): ToolError {
    return new ToolError("tool_error", message, options);
  }

  /** The model learns only that the tool is unavailable. The app gets the message. */
  static internal(message: string, options: ToolErrorOptions = {}): ToolError {
    return new ToolError("internal", message, options);
  }
}

/** What Toolbay's own functions throw. Programs branch on `code`. */
export class ToolbayError extends Error {
  override readonly name = "ToolbayError";
  readonly code: string;
  declare readonly retryable?: boolean;
  declare readonly details?: unknown;

  constructor(
    code: string,
    message: string,
    options: { cause?: unknown; details?: unknown; retryable?: boolean | undefined } = {},
  ) {
    super(message, causeIn(options));
    this.code = code;
    if (options.retryable !== undefined) this.retryable = options.retryable;
    if (options.details !== undefined) this.details = options.details;
  }
}

function causeIn(options: { readonly cause?: unknown }): ErrorOptions | undefined {
  if (typeof options !== "object" || options === null) throw misuse("An error's options must be an object.");
  return "cause" in options ? { cause: options.cause } : undefined;
}

export function misuse(message: string): ToolbayError {
  return new ToolbayError("invalid_argument", message);
}

export function badDefinition(tool: unknown, field: string, problem: string, cause?: unknown): ToolbayError {
  const subject = typeof tool === "string" ? `Tool ${JSON.stringify(tool)}` : "A tool";
  return new ToolbayError("invalid_definition", `${subject}: ${field}: ${problem}`, cause ? { cause } : {});
}
