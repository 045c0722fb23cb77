// The frameworks are optional peers.

import { ToolbayError } from "../define/errors.js";
import { findPeer, type Peer } from "../shared/peers.js";
import { warn } from "../shared/warn.js";

const checked = new Set<string>();

const advice = (adapter: string, packages: string): string =>
  `toolbay/${adapter} needs ${packages}. Run: npm install ${packages}`;

export function loadPeer<Module>(adapter: string, specifier: Peer, packages: string): Module {
  const load = findPeer<Module>(specifier);
  if (!load) throw new ToolbayError("missing_dependency", advice(adapter, packages));
  return load();
}

/** For an adapter that loads none of its framework. It only warns, as the framework may be in the app's bundle. */
export function expectPeer(adapter: string, name: Peer): void {
  if (checked.has(name)) return;
  checked.add(name);
  if (!findPeer(name)) warn("TOOLBAY_MISSING_PEER", advice(adapter, name));
}
