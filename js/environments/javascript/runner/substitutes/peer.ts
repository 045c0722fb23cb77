// Stands in for `js/schemas/peer.ts`. The guest can load nothing, so the bundler has put in the exporters that it found.

export const exporters: Record<string, unknown> = {};

export function peer<Module>(specifier: string, neededBy: string, install = specifier): Module {
  if (Object.hasOwn(exporters, specifier)) return exporters[specifier] as Module;
  throw new Error(`${neededBy} needs ${install} to describe a schema to a model. Run: npm install ${install}`);
}
