// What outlasts a reload: the key and drafts. It is kept for this tab alone.

import { useState } from "preact/hooks";

/** Servers under different prefixes of one origin each have their own. */
const PREFIX = `toolbay:${location.pathname}:`;

/** Where a browser refuses storage, or it is full, things last until the page is reloaded. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

export function recall<T>(name: string): T | undefined {
  return withStorage((storage) => JSON.parse(storage.getItem(PREFIX + name) ?? "null")) ?? undefined;
}

/** `undefined` forgets it. */
export function keep(name: string, value: unknown): void {
  withStorage((storage) =>
    value === undefined ? storage.removeItem(PREFIX + name) : storage.setItem(PREFIX + name, JSON.stringify(value)),
  );
}

export function forgetAll(): void {
  withStorage((storage) => {
    for (const name of Object.keys(storage)) if (name.startsWith(PREFIX)) storage.removeItem(name);
  });
}

export function useKept<T>(name: string): [T | undefined, (value: T | undefined) => void] {
  const [value, setValue] = useState(() => recall<T>(name));
  const set = (next: T | undefined): void => {
    keep(name, next);
    setValue(next);
  };
  return [value, set];
}
