import { homedir, userInfo } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

/** A copy of the core's `cache_folder`, which keeps tools out of this folder. It throws if there is none. */
export function cacheFolder(): string {
  const { TOOLBAY_CACHE_DIR, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (TOOLBAY_CACHE_DIR) return resolve(TOOLBAY_CACHE_DIR);
  const configured = [XDG_CACHE_HOME, LOCALAPPDATA].find((path) => path && isAbsolute(path));
  const parent = configured ?? join(homedir() || userInfo().homedir, ".cache");
  if (!isAbsolute(parent)) throw new Error("HOME is not an absolute path");
  return join(parent, "toolbay");
}
