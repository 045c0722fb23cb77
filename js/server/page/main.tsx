// Signing in and out. The key is kept for this tab alone, and leaves it only in an Authorization header.

import { render } from "preact";
import { App } from "./app.js";
import { Api, codeOf, messageOf } from "./data/api.js";
import type { Me } from "./data/calls.js";
import { Live, sleep } from "./data/live.js";
import { ServerContext } from "./data/server.js";
import { forgetAll, keep, recall } from "./data/storage.js";
import { Reconnecting, SignIn } from "./sign-in.js";

const WRONG = "That key isn't valid. It may be mistyped, or it may have been revoked.";
const CANNOT_APPROVE = "That key can't approve calls. Use one that has the scope approve.";
const REVOKED = "Your key has been revoked. Sign in with another.";
const RETRY_MS = 2000;

const root = document.createElement("div");
document.body.replaceChildren(root);

function showSignIn(why = ""): void {
  forgetAll();
  document.title = "Sign in · Toolbay";
  render(<SignIn why={why} onKey={signIn} />, root);
}

/** Only signing out, or the server's refusal of the key, ends this. */
function signOutWith(api: Api): void {
  api.closed.addEventListener("abort", () => showSignIn(codeOf(api.closed.reason) ? REVOKED : ""));
}

function showApp(api: Api, me: Me): void {
  render(
    <ServerContext.Provider value={{ api, me, live: new Live(api) }}>
      <App />
    </ServerContext.Provider>,
    root,
  );
}

/** Resolves to why it failed, if it did. */
async function signIn(key: string): Promise<string | undefined> {
  // No header can hold anything else.
  if (!/^[!-~]+$/.test(key)) return WRONG;
  const api = new Api(key);
  try {
    const me = await api.get<Me>("me");
    if (!me.scopes.includes("approve")) return CANNOT_APPROVE;
    keep("key", key);
    signOutWith(api);
    showApp(api, me);
    return undefined;
  } catch (error) {
    return codeOf(error) === "unauthorized" ? WRONG : messageOf(error);
  }
}

async function signInAgain(key: string): Promise<void> {
  const api = new Api(key);
  signOutWith(api);
  while (!api.closed.aborted) {
    const me = await api.get<Me>("me").catch(() => undefined);
    if (api.closed.aborted) return;
    if (me) return showApp(api, me);
    render(<Reconnecting onSignOut={() => api.close()} />, root);
    await sleep(RETRY_MS);
  }
}

const stored = recall<string>("key");
if (stored) await signInAgain(stored);
else showSignIn();
