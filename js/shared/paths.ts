import { dirname, isAbsolute, relative, sep } from "node:path";

/** The path itself, and then each folder above it. */
export function* ancestors(path: string): Generator<string> {
  for (let [folder, last] = [path, ""]; folder !== last; [folder, last] = [dirname(folder), folder]) yield folder;
}

export function isWithin(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}
