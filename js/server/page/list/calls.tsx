// A list of calls, the waiting ones or all, beside whatever is open.

import { useEffect, useState } from "preact/hooks";
import { CallView } from "../call/view.js";
import { type Address, linkTo, MOST_TOGETHER, queryOf, replaceAddress } from "../data/address.js";
import { isInDoubt } from "../data/api.js";
import { isOfApproval } from "../data/calls.js";
import { loadCalls } from "../data/lists.js";
import { useLoaded } from "../data/server.js";
import { Together } from "../decide/together.js";
import { Empty, Problem } from "../parts/blocks.js";
import { Icon } from "../parts/icon.js";
import { count, figure } from "../parts/words.js";
import { Rows } from "./rows.js";
import { Search } from "./search.js";
import { useRows } from "./use-rows.js";

const PAGE_CALLS = 50;
/** As in styles/layout.css. */
const SIDE_BY_SIDE = "(width >= 50rem)";

export function Calls({ address }: { address: Address }) {
  const { view, filters, calls: open } = address;
  const isInbox = view === "waiting";
  const key = JSON.stringify(filters);
  const isFiltered = key !== "{}";
  const [paged, setPaged] = useState({ key, pages: 1 });
  const pages = paged.key === key ? paged.pages : 1;
  const { value, isCurrent, error } = useLoaded(
    `${key}${pages}`,
    async (api) => {
      const query = { ...queryOf(filters), limit: PAGE_CALLS };
      return { key, ...(await loadCalls(api, isInbox ? "approvals" : "calls", query, pages)) };
    },
    (event) => (isInbox ? isOfApproval(event) : event.type !== "tool_event"),
  );
  const [isHeld, setHeld] = useState(false);
  const focused = document.activeElement?.closest<HTMLElement>(".row")?.dataset.call;
  const rows = useRows(value?.calls ?? [], {
    key: value?.key ?? "",
    isOldestFirst: isInbox,
    isHeld,
    inUse: [...open, focused],
  });

  const [picked, setPicked] = useState<readonly string[]>([]);
  const waiting = isInbox ? rows.filter(({ isGone }) => !isGone).map(({ call }) => call.id) : [];
  const selected = waiting.filter((id) => picked.includes(id));
  const toggle = (id: string): void =>
    setPicked(selected.includes(id) ? selected.filter((it) => it !== id) : [...selected, id].slice(0, MOST_TOGETHER));

  // Once a call is open, only the reader opens another in its place.
  const [first] = isCurrent && open.length === 0 ? waiting : [];
  useEffect(() => {
    if (first && matchMedia(SIDE_BY_SIDE).matches) replaceAddress({ calls: [first] });
  }, [first]);
  const later = rows.slice(rows.findIndex(({ call }) => call.id === open[0]) + 1).map(({ call }) => call.id);
  const next = [...later, ...waiting].find((id) => id !== open[0] && waiting.includes(id));

  return (
    <main class={open.length > 0 ? "split-view is-open" : "split-view"}>
      <section class="list" aria-label={isInbox ? "Waiting calls" : "All calls"}>
        <Search address={address} isListed={isCurrent} />
        {isInbox && <UnknownCalls />}
        {waiting.length > 1 && <Selection {...{ waiting, selected }} total={value?.total} onPick={setPicked} />}
        <div
          class="rows"
          onPointerEnter={({ pointerType }) => setHeld(pointerType === "mouse")}
          onPointerLeave={() => setHeld(false)}
        >
          {!(value && isInDoubt(error)) && <Problem error={error} />}
          <Rows {...{ rows, open }} selected={isInbox ? selected : undefined} onToggle={toggle} />
          {value?.hasMore && (
            <button type="button" class="button more" onClick={() => isCurrent && setPaged({ key, pages: pages + 1 })}>
              Show more
            </button>
          )}
          {isCurrent && rows.length === 0 && <NoRows {...{ isInbox, isFiltered }} />}
        </div>
      </section>
      <section class="pane" key={open.join()} aria-label="Open call">
        {open.length > 1 && <Together ids={open} />}
        {open.length === 1 && <CallView id={open.join()} next={next} />}
        {open.length === 0 && (
          <p class="empty">{isInbox ? "A call that needs approval opens here." : "Open a call to see all about it."}</p>
        )}
      </section>
    </main>
  );
}

function NoRows({ isInbox, isFiltered }: { isInbox: boolean; isFiltered: boolean }) {
  if (!isFiltered) return <Empty icon="check" title={isInbox ? "Nothing is waiting" : "No calls yet"} />;
  return (
    <Empty icon="search" title="No call matches">
      <a href={linkTo({ filters: {} })}>Clear the search</a>
    </Empty>
  );
}

interface SelectionProps {
  readonly waiting: readonly string[];
  readonly selected: readonly string[];
  readonly total: number | undefined;
  onPick(ids: readonly string[]): void;
}

function Selection({ waiting, selected, total = 0, onPick }: SelectionProps) {
  const most = waiting.slice(0, MOST_TOGETHER);
  const isAll = selected.length === most.length;
  return (
    <div class="selection">
      <label class="check">
        <input type="checkbox" checked={isAll} onChange={() => onPick(isAll ? [] : most)} />
        {total > most.length ? `Select the first ${most.length} of ${figure(total)}` : `Select all ${most.length}`}
      </label>
      {selected.length > 0 && (
        <a class="button approve" data-key="r" href={linkTo({ calls: selected })}>
          Review {selected.length}
        </a>
      )}
    </div>
  );
}

/** These need a person too, though not for a decision. */
function UnknownCalls() {
  const { value } = useLoaded(
    "",
    (api) => loadCalls(api, "calls", { status: "unknown", limit: 10 }),
    ({ status, resolution }) => status === "unknown" || !!resolution,
  );
  const [first] = value?.calls ?? [];
  if (!value || !first) return null;
  return (
    <a class="unknown-calls" href={linkTo({ view: "history", filters: { status: "unknown" }, calls: [first.id] })}>
      <Icon name="warning" />
      {value.hasMore && "Over "}
      {count(value.calls.length, "call")} with an unknown outcome
    </a>
  );
}
