const names = (list: string): readonly string[] => list.split(" ");

const PATH = names(
  "basename delimiter dirname extname format isAbsolute join normalize parse posix relative resolve sep",
);

/** The modules of Node that the guest has, with their exports. Each is `__toolbay.modules[name]` in a bundle. */
export const NODE_MODULES: Readonly<Record<string, readonly string[]>> = {
  buffer: names("Blob Buffer File atob btoa"),
  crypto: names("getRandomValues randomUUID subtle webcrypto"),
  "fs/promises": names(
    "access appendFile constants copyFile lstat mkdir readFile readdir rename rm rmdir stat unlink writeFile",
  ),
  path: PATH,
  "path/posix": PATH,
  process: names("arch argv cwd emitWarning env exit hrtime nextTick platform stderr stdout version versions"),
  "timers/promises": names("setTimeout"),
  url: names("URL URLSearchParams fileURLToPath"),
};
