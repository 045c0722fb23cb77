import { type ApiKey, type Keys, keysOf, SCOPES, type Scope } from "../server/auth/keys.js";
import { cell, log, table, time } from "../shared/terminal.js";
import {
  type Action,
  type Command,
  expectArguments,
  type Flags,
  type Invocation,
  type Output,
  runAction,
  UsageError,
  valueFlags,
} from "./command.js";
import { serviceStoreOf, storeName, withStoreAt } from "./location.js";

const ACTIONS: Readonly<Record<string, Action>> = {
  create: { takes: ["tenant", "user", "name", "scopes"], run: create },
  list: { takes: ["tenant", "user"], run: list },
  revoke: { takes: [], run: revoke },
};

export const flags: Flags = valueFlags("store", "tenant", "user", "name", "scopes");

export const run: Command["run"] = (invocation) => runAction(ACTIONS, invocation);

function withKeys<T>(invocation: Invocation, work: (keys: Keys) => Promise<T>, terms = { create: false }): Promise<T> {
  return withStoreAt(serviceStoreOf(invocation).store, terms, (runtime) => work(keysOf(runtime)));
}

async function create(invocation: Invocation): Promise<Output> {
  expectArguments(invocation);
  const { tenant: tenantId, user: userId, name } = invocation.values;
  const scopes = invocation.values.scopes?.split(",") as Scope[] | undefined;
  if (scopes?.some((scope) => !SCOPES.includes(scope))) {
    throw new UsageError(`--scopes takes one or more of ${SCOPES.join(", ")}, with commas between.`);
  }
  const made = await withKeys(invocation, (keys) => keys.create({ tenantId, userId, name, scopes }), { create: true });
  const store = storeName(serviceStoreOf(invocation).store);
  const facts = `tenant ${cell(made.tenantId)}, scopes ${made.scopes}, store ${store}`;
  log(`made key ${made.id} (${facts}). It is shown only once.`);
  return { json: made, text: made.key };
}

async function list(invocation: Invocation): Promise<Output> {
  expectArguments(invocation);
  const { tenant: tenantId, user: userId } = invocation.values;
  const found = await withKeys(invocation, (keys) =>
    keys.list({ ...(tenantId && { tenantId }), ...(userId && { userId }) }),
  );
  const heading = ["ID", "NAME", "TENANT", "USER", "SCOPES", "MADE", "REVOKED"];
  return { json: found, text: found.length > 0 ? table([heading, ...found.map(row)]) : "There are no keys." };
}

function row({ id, name, tenantId, userId, scopes, createdAt, revokedAt }: ApiKey): string[] {
  const revoked = revokedAt === undefined ? "-" : time(revokedAt);
  return [id, cell(name), cell(tenantId), cell(userId), scopes.join(), time(createdAt), revoked];
}

async function revoke(invocation: Invocation): Promise<Output> {
  const [id = ""] = expectArguments(invocation, "ID");
  const key = await withKeys(invocation, (keys) => keys.revoke(id));
  return { json: key, text: `Revoked ${key.id}. Every server refuses it within 2 seconds.` };
}
