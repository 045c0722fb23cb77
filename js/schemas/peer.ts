import { findPeer, type Peer } from "../shared/peers.js";

/** Loads a package that exports a library's schemas. */
export function peer<Module>(specifier: Peer, neededBy: string, install: string = specifier): Module {
  const load = findPeer<Module>(specifier);
  if (load) return load();
  throw new Error(`${neededBy} needs ${install} to describe a schema to a model. Run: npm install ${install}`);
}
