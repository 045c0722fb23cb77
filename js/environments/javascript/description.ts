// What a module says of its tools. A stranger wrote it, so it may describe a tool, but not loosen the app's policy for it.

import { bindTool } from "../../define/bind.js";
import { branded, COMPONENT } from "../../define/brand.js";
import type { ComponentSpec } from "../../define/component.js";
import { environmentError } from "../../define/environment.js";
import { ToolbayError } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import type { ToolFactory } from "../../define/types.js";
import { preview } from "../../shared/terminal.js";
import { parseObject } from "../../values/json.js";
import { shapeOf } from "./output-shape.js";
import { type Description, PROTOCOL } from "./protocol.js";

/** A tool of a description, of which only `export` has been checked. */
export type Described = { readonly export: string } & { readonly [Field in keyof Description]?: unknown };

/** The model is sent these with every request. */
const MAX_DESCRIPTION_BYTES = 16 * 1024;
const MAX_INPUT_BYTES = 128 * 1024;

export function readDescription(text: string, label: string): Described[] {
  const { protocol, tools } = (parseObject(text) ?? {}) as Record<string, unknown>;
  const isTool = (tool: unknown): boolean => isObject(tool) && typeof tool.export === "string";
  if (protocol !== PROTOCOL || !Array.isArray(tools) || !tools.every(isTool)) {
    const advice = "Build it again with toolbay build --wasm, or load another kind of component with loadComponent.";
    throw environmentError("protocol", `${label} is not a module that this version of Toolbay built. ${advice}`);
  }
  if (tools.length === 0) {
    throw new ToolbayError(
      "invalid_definition",
      `${label} exports no tools. Export what tool() or defineTool() gives.`,
    );
  }
  return tools;
}

export function factoriesOf(tools: readonly Described[], module: object): Record<string, ToolFactory> {
  return Object.fromEntries(tools.map((tool) => [tool.export, factoryOf(tool, module)]));
}

function factoryOf(tool: Described, module: object): ToolFactory {
  const { name, description, input, output, options, annotations, timeoutMs, parallel, retry, concurrency, problem } =
    tool;
  const subject = `The export ${preview(tool.export)}`;
  if (problem !== undefined) throw new ToolbayError("invalid_definition", `${subject}: ${String(problem)}`);
  // `await` would call it.
  if (tool.export === "then") throw new ToolbayError("invalid_definition", `${subject} needs another name.`);
  refuseIfOver(`${subject}: its description`, description, MAX_DESCRIPTION_BYTES);
  refuseIfOver(`${subject}: its input schema`, input, MAX_INPUT_BYTES);

  const metadata = {
    // An error quotes the name, and this is enough of it to be refused.
    name: typeof name === "string" ? name.slice(0, 129) : name,
    description,
    input,
    output,
    options,
    // The core takes these as claims, and drops those that the tool's grants don't make true.
    annotations,
    parallel,
    retry,
    concurrency,
    needsApproval: tool.needsApproval !== false,
    resultTrust: tool.resultTrust === "untrusted" ? "untrusted" : undefined,
  };
  const component: ComponentSpec = {
    from: "module",
    module,
    export: {
      name: tool.export,
      hasInputLibrary: tool.hasInputLibrary === true,
      outputShape: tool.hasOutputLibrary === true && isObject(output) ? shapeOf(output) : undefined,
      hasDefaults: tool.hasDefaults === true,
      timeoutMs:
        typeof timeoutMs === "number" && timeoutMs > 0 && timeoutMs < 2 ** 53 ? Math.ceil(timeoutMs) : undefined,
    },
  };
  return bindTool(metadata as never, branded({}, COMPONENT, component));
}

function refuseIfOver(what: string, value: unknown, maxBytes: number): void {
  if (Buffer.byteLength(JSON.stringify(value) ?? "") <= maxBytes) return;
  throw new ToolbayError("limit_exceeded", `${what} is too long: over the limit of ${maxBytes} bytes.`);
}
