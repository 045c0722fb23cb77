// How a person decides the calls that wait in `toolbay mcp serve`: on the command line, or on a page beside it.

import { messageOf } from "../define/errors.js";
import { accessOf } from "../runtime/access.js";
import type { Runtime } from "../runtime/types.js";
import { ownPath } from "../shared/own-package.js";
import { log } from "../shared/terminal.js";
import { absolute } from "./location.js";

const LOOPBACK = "127.0.0.1";

export interface Page {
  readonly url: string;
  close(): Promise<void>;
}

/** A database's URL may hold a password, so it is left for the reader to fill in. */
function storeFlag(store: string): string {
  const path = absolute(store);
  return `--store ${path.includes("://") ? "URL" : quoted(path)}`;
}

function quoted(path: string): string {
  if (/^[\w./-]+$/.test(path)) return path;
  return process.platform === "win32" ? `"${path}"` : `'${path.replaceAll("'", "'\\''")}'`;
}

/** It works in any folder. Where Toolbay isn't installed, `npx` would download whatever has its name. */
const ownCommand = (): string => `node ${quoted(ownPath("dist/cli/bin.js"))}`;

export const approveCommand = (id: string, store: string): string =>
  `${ownCommand()} approvals approve ${id} ${storeFlag(store)}`;

/** A model that has a shell could run the command, so it learns only where the user can look. The page needs a key. */
export function adviceForModel(page: Page | undefined): string {
  const where = page ? `they can at ${page.url}` : "their client's log for this MCP server says how.";
  return `Only the user may decide it, never you. Tell them that ${where}`;
}

/** Nothing if the port is taken, as by a second client's copy of this server. The tools are still served. */
export async function servePage(
  runtime: Runtime,
  { port, store, tenantId }: { readonly port: number; readonly store: string; readonly tenantId: string | undefined },
): Promise<Page | undefined> {
  const [{ createApiHandler }, { listen }] = await Promise.all([
    import("../server/api-handler.js"),
    import("../server/http/listen.js"),
  ]);
  const api = createApiHandler(runtime, { onError: (error) => log(messageOf(error).slice(0, 500)) });
  const listening = await listen(api.fetch, LOOPBACK, port).catch((error: unknown) => {
    log(`the approvals page is not served. ${messageOf(error).replace(/ Choose.*/, "")} Choose another --page.`);
  });
  if (!listening) return void (await api.close({ graceMs: 0 }));

  log(`the approvals page is at ${listening.url}`);
  const keys = await api.keys.list(accessOf({ tenantId }));
  if (!keys.some(({ scopes, revokedAt }) => scopes.includes("approve") && revokedAt === undefined)) {
    const { key } = await api.keys.create({ tenantId, name: "operator", scopes: ["approve"] });
    log(`sign in with this key, which is shown only once: ${key}`);
  }
  const tenant = tenantId === undefined ? "" : " --tenant T";
  log(`to make another key: ${ownCommand()} keys create --scopes approve ${storeFlag(store)}${tenant}`);
  return {
    url: listening.url,
    async close() {
      listening.stop();
      await api.close({ graceMs: 0 });
      await listening.disconnect(0);
    },
  };
}
