// The standing approvals that are in force.

import { useState } from "preact/hooks";
import { linkTo } from "../data/address.js";
import type { StandingApproval } from "../data/calls.js";
import { useAction, useLoaded } from "../data/server.js";
import { Scope } from "../decide/always-allow.js";
import { Decider } from "../decide/controls.js";
import { Empty, Problem } from "../parts/blocks.js";
import { useKeptFocus } from "../parts/focus.js";
import { Line } from "../parts/text.js";
import { dateOf, figure, isDate } from "../parts/words.js";

const MOST_LISTED = 1000;

export function StandingApprovals() {
  const { value, error } = useLoaded(
    "",
    (api) =>
      api.get<{ standingApprovals: StandingApproval[]; total: number }>("standing-approvals", { limit: MOST_LISTED }),
    ({ type }) => type === "tool_decided",
  );
  // These stay in their places, so that no other's button comes under the pointer.
  const [revoked, setRevoked] = useState<readonly StandingApproval[]>([]);
  const isRevoked = ({ id }: StandingApproval): boolean => revoked.some((it) => it.id === id);
  const all = [...(value?.standingApprovals ?? []).filter((it) => !isRevoked(it)), ...revoked];
  all.sort((a, b) => a.createdAt - b.createdAt);
  return (
    <main class="allowed">
      <h2>Always allowed</h2>
      <p class="quiet">These calls run without asking anyone. Each is still recorded in the history.</p>
      <Problem error={error} />
      <ul>
        {all.map((standing) => (
          <Entry
            key={standing.id}
            standing={standing}
            isRevoked={isRevoked(standing)}
            onRevoked={() => setRevoked((now) => [...now, standing])}
          />
        ))}
      </ul>
      {value && value.total > MOST_LISTED && <p>These are the oldest of {figure(value.total)}.</p>}
      {value && all.length === 0 && (
        <Empty icon="check" title="Nothing is always allowed">
          Choose Always allow on a call that waits, and it is listed here.
        </Empty>
      )}
    </main>
  );
}

function Entry({
  standing,
  isRevoked,
  onRevoked,
}: {
  standing: StandingApproval;
  isRevoked: boolean;
  onRevoked(): void;
}) {
  const { id, by, createdAt, expiresAt, approvedCall } = standing;
  const action = useAction();
  const revoke = () => action.run((api) => api.change(`standing-approvals/${id}/revoke`).then(onRevoked));
  return (
    <li class={isRevoked ? "card stack revoked" : "card stack"} ref={useKeptFocus()}>
      <Scope terms={standing} />
      <Problem error={action.error} ofChange />
      <footer>
        <p class="quiet">
          Given {by && "by "}
          {by && <Line text={by} />} with{" "}
          <a href={linkTo({ view: "history", filters: {}, calls: [approvedCall] })}>this call</a> on {dateOf(createdAt)}
          . {isDate(expiresAt) ? `It ends on ${dateOf(expiresAt)}.` : "It lasts until it is revoked."}
        </p>
        <strong role="status">{isRevoked && "Revoked"}</strong>
        {!isRevoked && (
          <Decider tone="" isDisabled={action.isBusy} onPress={revoke}>
            Revoke
          </Decider>
        )}
      </footer>
    </li>
  );
}
