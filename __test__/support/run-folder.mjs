// Vitest's global set-up: a temporary folder that all the test files of a run share.

import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function setup(project) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "toolbay é-")));
  project.provide("runFolder", folder);
  return () => rmSync(folder, { recursive: true, force: true });
}
