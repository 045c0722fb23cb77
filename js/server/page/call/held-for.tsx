// Why a call needs approval.

import type { Quota, Review } from "../data/calls.js";
import { isRecord } from "../data/json.js";
import { Line, Passage } from "../parts/text.js";
import { figure, spanOf } from "../parts/words.js";

const OWNERS = {
  all: "all tenants",
  tenant: "this tenant",
  user: "this user",
  session: "this session",
  run: "this run",
};

export function HeldFor({ review: { call, quotas }, input }: { review: Review; input: unknown }) {
  return (
    <ul class="gates">
      {call.heldFor?.map(({ gate, reason, name = "" }) => {
        if (gate === "tool") return <li>The tool asks for approval.</li>;
        if (gate === "hook")
          return <li>{reason ? <Passage text={reason} /> : "A rule of the app asks for approval."}</li>;
        const quota = quotas.find((quota) => quota.name === name);
        return (
          <li>
            It would go over the quota{" "}
            <strong>
              <Line text={name} />
            </strong>
            .{quota && <Usage {...{ quota, input }} />}
          </li>
        );
      })}
    </ul>
  );
}

function costOf({ cost }: Quota, input: unknown): number {
  if (typeof cost !== "string") return cost ?? NaN;
  const found = cost.split(".").reduce((value, key) => (isRecord(value) ? value[key] : undefined), input);
  return Number(JSON.stringify(found));
}

function Usage({ quota, input }: { quota: Quota; input: unknown }) {
  const { used, max, per, windowMs, sameInput } = quota;
  const cost = costOf(quota, input);
  const whose = `for ${OWNERS[per]}${sameInput ? " and these arguments" : ""}${windowMs ? ` in ${spanOf(windowMs)}` : ""}`;
  const adds = Number.isNaN(cost) ? "" : ` This call adds ${figure(cost)}`;
  if (used === undefined) return <p class="quiet">{`It allows ${figure(max)} ${whose}.${adds && `${adds}.`}`}</p>;
  const total = used + (cost || 0);
  const percent = (amount: number): string => `${(100 * amount) / (Math.max(total, max) || 1)}%`;
  return (
    <>
      <div class="usage" aria-hidden="true">
        <span class="used" style={{ width: percent(used) }} />
        <span class="added" style={{ width: percent(cost || 0) }} />
        <span class="max" style={{ left: percent(max) }} />
      </div>
      <p class="quiet">{`${figure(used)} of ${figure(max)} used ${whose}.${adds && `${adds}, which makes ${figure(total)}.`}`}</p>
    </>
  );
}
