// Finds and starts Chromium, for the page's tests and its screenshot.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { skipsWithout } from "./skipping.mjs";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const OFF_THE_NETWORK = [
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const ABSENCE = "Chromium is not on the PATH. Set TOOLBAY_CHROMIUM to it, or see .ci/install-servers.";

const folders = (process.env.PATH ?? "").split(delimiter);
const executablePath =
  process.env.TOOLBAY_CHROMIUM || NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);

/** For `describe.skipIf`. */
export const missingChromium = () => skipsWithout(() => executablePath, ABSENCE);

export function launchChromium() {
  if (!executablePath) throw new Error(ABSENCE);
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--no-first-run", ...OFF_THE_NETWORK] });
}
