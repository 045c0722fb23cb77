// The frameworks are optional peers, looked for beside Toolbay and then in the app.

import { createRequire } from "node:module";
import { join } from "node:path";
import { ToolbayError } from "../define/errors.js";
import { warn } from "../shared/warn.js";

const checked = new Set<string>();

function requireThatFinds(specifier: string): NodeJS.Require | undefined {
  return [import.meta.url, join(process.cwd(), "package.json")].map(createRequire).find((require) => {
    try {
      return Boolean(require.resolve(specifier));
    } catch {
      return false;
    }
  });
}

const advice = (adapter: string, packages: string): string =>
  `toolbay/${adapter} needs ${packages}. Run: npm install ${packages}`;

export function loadPeer<Module>(adapter: string, specifier: string, packages: string): Module {
  const require = requireThatFinds(specifier);
  if (!require) throw new ToolbayError("missing_dependency", advice(adapter, packages));
  return require(specifier) as Module;
}

/** For an adapter that loads none of its framework. It only warns, as the framework may be in the app's bundle. */
export function expectPeer(adapter: string, name: string): void {
  if (checked.has(name)) return;
  checked.add(name);
  if (!requireThatFinds(name)) warn("TOOLBAY_MISSING_PEER", advice(adapter, name));
}
