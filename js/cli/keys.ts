import { ToolbayError } from "../define/errors.js";
import { createRuntime } from "../runtime.js";
import { type ApiKey, Keys, SCOPES, type Scope } from "../server/keys.js";
import { type Command, expectArguments, type Invocation, type Output, stringFlag, UsageError } from "./command.js";
import { documentsOf, storeExists, storeName, storeOf } from "./service.js";
import { cell, time } from "./store.js";
import { table } from "./terminal.js";

type Action = (keys: Keys, invocation: Invocation) => Promise<Output>;

const ACTIONS: Readonly<Record<string, { takes: readonly string[]; needs: readonly string[]; run: Action }>> = {
  create: { takes: ["tenant", "user", "name", "scopes"], needs: [], run: create },
  list: { takes: ["tenant"], needs: [], run: list },
  revoke: { takes: [], needs: ["ID"], run: revoke },
};

const KEY_FLAGS: Command["flags"] = {
  tenant: { type: "string" },
  user: { type: "string" },
  name: { type: "string" },
  scopes: { type: "string" },
};

export const flags: Command["flags"] = { store: { type: "string" }, ...KEY_FLAGS };

export const run: Command["run"] = async ({ positionals: [name = "", ...positionals], flags }) => {
  const action = Object.hasOwn(ACTIONS, name) ? ACTIONS[name] : undefined;
  if (!action) throw new UsageError(`Give one of ${Object.keys(ACTIONS).join(", ")}.`);
  const stray = Object.keys(KEY_FLAGS).find((flag) => flag in flags && !action.takes.includes(flag));
  if (stray) throw new UsageError(`${name} takes no --${stray}.`);
  const invocation = { positionals, flags };
  expectArguments(invocation, ...action.needs);
  const { store } = storeOf(invocation);
  const runtime = createRuntime({ store });
  try {
    if (name !== "create" && !storeExists(store)) {
      throw new ToolbayError("store_unavailable", `There is no store at ${store}. Give the server's --store.`);
    }
    return await action.run(new Keys(documentsOf(runtime)), invocation);
  } finally {
    await runtime.close();
  }
};

async function create(keys: Keys, invocation: Invocation): Promise<Output> {
  const [tenantId, userId, name] = ["tenant", "user", "name"].map((flag) => stringFlag(invocation, flag));
  const scopes = stringFlag(invocation, "scopes")?.split(",") as Scope[] | undefined;
  if (scopes?.some((scope) => !SCOPES.includes(scope))) {
    throw new UsageError(`--scopes takes one or more of ${SCOPES.join(", ")}, with commas between.`);
  }
  const made = await keys.create({ tenantId, userId, name, scopes });
  const facts = `tenant ${cell(made.tenantId)}, scopes ${made.scopes}, store ${storeName(storeOf(invocation).store)}`;
  process.stderr.write(`toolbay: made key ${made.id} (${facts}). It is shown only once.\n`);
  return { json: made, text: made.key };
}

async function list(keys: Keys, invocation: Invocation): Promise<Output> {
  const tenant = stringFlag(invocation, "tenant");
  const found = (await keys.list()).filter(({ tenantId }) => tenantId === (tenant ?? tenantId));
  const heading = ["ID", "NAME", "TENANT", "USER", "SCOPES", "MADE", "REVOKED"];
  return { json: found, text: found.length > 0 ? table([heading, ...found.map(row)]) : "There are no keys." };
}

function row({ id, name, tenantId, userId, scopes, createdAt, revokedAt }: ApiKey): string[] {
  const revoked = revokedAt === undefined ? "-" : time(revokedAt);
  return [id, cell(name), cell(tenantId), cell(userId), scopes.join(), time(createdAt), revoked];
}

async function revoke(keys: Keys, { positionals: [id = ""] }: Invocation): Promise<Output> {
  const key = await keys.revoke(id);
  return { json: key, text: `Revoked ${key.id}. Every server refuses it within 2 seconds.` };
}
