// The page once someone has signed in: the bar, and the view that the address names.

import { useEffect } from "preact/hooks";
import { linkTo, useAddress, type View } from "./data/address.js";
import { isOfApproval } from "./data/calls.js";
import { loadCalls } from "./data/lists.js";
import { useLoaded, useServer } from "./data/server.js";
import { Calls } from "./list/calls.js";
import { StandingApprovals } from "./list/standing.js";
import { Line } from "./parts/text.js";
import { count, figure } from "./parts/words.js";
import { Shortcuts } from "./shortcuts.js";
import { Brand } from "./sign-in.js";

const VIEWS: Record<View, string> = { waiting: "Waiting", history: "History", allowed: "Always allowed" };

export function App() {
  const { api, me } = useServer();
  const address = useAddress();
  const { value, error } = useLoaded("", (api) => loadCalls(api, "approvals", { limit: 1 }), isOfApproval);
  const total = value?.total ?? 0;
  useEffect(() => {
    document.title = total > 0 ? `(${total}) Toolbay` : "Toolbay";
  }, [total]);
  const connection = error ? "Offline" : value ? "Live" : "Connecting…";
  return (
    <>
      <header class="bar">
        <Brand />
        <nav>
          {(Object.keys(VIEWS) as View[]).map((view) => (
            <a href={linkTo({ view, filters: {}, calls: [] })} aria-current={view === address.view && "page"}>
              {VIEWS[view]}
              {view === "waiting" && total > 0 && <span class="count">{figure(total)}</span>}
            </a>
          ))}
        </nav>
        <p class="spoken" role="status">
          {value && `${count(total, "call")} waiting`}
        </p>
        <p class="connection" role="status" data-state={connection}>
          {connection}
        </p>
        <p class="who">
          <Line text={me.userId ?? me.name} /> · <Line text={me.tenantId} />
        </p>
        <Shortcuts />
        <button type="button" class="button" onClick={() => api.close()}>
          Sign out
        </button>
      </header>
      {address.view === "allowed" ? <StandingApprovals /> : <Calls key={address.view} address={address} />}
    </>
  );
}
