// Narrows a list. What is typed goes into the address.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import {
  type Address,
  currentAddress,
  type Filter,
  type Filters,
  linkTo,
  queryOf,
  replaceAddress,
} from "../data/address.js";
import { loadCalls } from "../data/lists.js";
import { useServer } from "../data/server.js";
import { Icon } from "../parts/icon.js";
import { STATUSES } from "../parts/labels.js";
import { Line } from "../parts/text.js";

const TYPING_MS = 200;
const NAMES: Record<Exclude<Filter, "text">, string> = {
  name: "Tool",
  userId: "User",
  sessionId: "Session",
  runId: "Run",
  status: "Status",
  decided: "Decided",
  decidedBy: "Decided by",
  from: "From",
  to: "To",
};

const setFilter = (filter: Filter, value: string): void =>
  replaceAddress({ filters: { ...currentAddress().filters, [filter]: value } });

/** The properties of a field that writes to a filter once typing pauses. */
function useTyped(filter: Filter, filters: Filters) {
  const [typed, setTyped] = useState<string>();
  const written = useRef<string | undefined>(undefined);
  useEffect(() => {
    if (typed === undefined) return undefined;
    const pause = setTimeout(() => {
      written.current = typed.trim();
      setFilter(filter, written.current);
    }, TYPING_MS);
    return () => clearTimeout(pause);
  }, [typed]);
  // A link, or the browser's Back, replaces what was typed.
  useLayoutEffect(() => {
    if (written.current !== (filters[filter] ?? "")) setTyped(undefined);
    written.current = undefined;
  }, [filters[filter]]);
  return {
    value: typed ?? filters[filter] ?? "",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    onInput: ({ currentTarget }: { currentTarget: HTMLInputElement }) => setTyped(currentTarget.value),
  } as const;
}

/** The other things that the text is the name of. A search itself looks only in arguments. `undefined` until known. */
function useOtherMeanings({ view, filters }: Address) {
  const { api } = useServer();
  const { text, ...others } = filters;
  const key = JSON.stringify([view, filters]);
  const [found, setFound] = useState<{ key: string; links: { label: string; href: string }[] }>();
  useEffect(() => {
    if (!text) return undefined;
    let isCurrent = true;
    const lookUps = (["name", "userId", "sessionId", "runId"] as const).map(async (filter) => {
      const narrowed = { ...others, [filter]: text };
      const { calls } = await loadCalls(api, view === "waiting" ? "approvals" : "calls", {
        ...queryOf(narrowed),
        limit: 1,
      });
      return calls.map(({ id }) => ({
        label: NAMES[filter],
        href: linkTo({ filters: narrowed, calls: view === "waiting" ? [id] : [] }),
      }));
    });
    const byId = /^tc_\w+$/.test(text) ? [{ label: "Call", href: linkTo({ filters: others, calls: [text] }) }] : [];
    // Text that can't be a name is refused, and so means nothing more.
    void Promise.all(lookUps.map((lookUp) => lookUp.catch(() => []))).then((links) => {
      if (isCurrent) setFound({ key, links: [...byId, ...links.flat()] });
    });
    return () => {
      isCurrent = false;
    };
  }, [key]);
  if (!text) return [];
  return found?.key === key ? found.links : undefined;
}

function Field({ filter, filters, isDate }: { filter: keyof typeof NAMES; filters: Filters; isDate?: boolean }) {
  const typed = useTyped(filter, filters);
  return (
    <label class="field">
      {NAMES[filter]}
      <input {...typed} {...(isDate ? { type: "date" } : { type: "text" })} />
    </label>
  );
}

/** `isListed` says that the list below is the one for this address. */
export function Search({ address, isListed }: { address: Address; isListed: boolean }) {
  const { view, filters } = address;
  const [isOpen, setOpen] = useState(false);
  const meanings = useOtherMeanings(address);
  const ref = useRef<HTMLElement>(null);
  const set = (Object.keys(NAMES) as (keyof typeof NAMES)[]).filter((filter) => filters[filter]);
  const typed = useTyped("text", filters);
  // A key that goes to the first match waits for the matches, or it would open a call that was listed before.
  const isAnswered = isListed && meanings !== undefined && typed.value.trim() === (filters.text ?? "").trim();
  const pressed = useRef<{ key: string; text: string; field: Element | null } | undefined>(undefined);
  const goToFirst = (): void => {
    if (!isAnswered || !pressed.current) return;
    const { key, text, field } = pressed.current;
    pressed.current = undefined;
    if (text.trim() !== typed.value.trim() || field !== document.activeElement) return;
    const first = ref.current?.parentElement?.querySelector<HTMLElement>(".meaning, .row > a");
    first?.focus();
    if (key === "Enter") first?.click();
  };
  useEffect(goToFirst);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
    event.preventDefault();
    pressed.current = { key: event.key, text: typed.value, field: document.activeElement };
    goToFirst();
  };
  return (
    <search ref={ref}>
      <div class="query">
        <Icon name="search" />
        <input
          type="search"
          aria-label="Search"
          placeholder="Text, tool, user or session"
          maxLength={1000}
          data-focus-key="/"
          onKeyDown={onKeyDown}
          {...typed}
        />
        <button type="button" class="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Icon name="filter" />
          Filter
        </button>
      </div>
      {isOpen && (
        <div class="fields">
          {(["name", "userId", "sessionId", "runId"] as const).map((filter) => (
            <Field {...{ filter, filters }} />
          ))}
          {view === "history" && <HistoryFields filters={filters} />}
        </div>
      )}
      <div class="chips">
        {meanings?.map(({ label, href }) => (
          <a class="chip meaning" href={href}>
            {label} <Line text={filters.text ?? ""} />
          </a>
        ))}
        {!isOpen &&
          set.map((filter) => (
            <a class="chip set" href={linkTo({ filters: { ...filters, [filter]: "" } })}>
              <span class="spoken">Remove the filter </span>
              {NAMES[filter]} {filter !== "decided" && <Line text={filters[filter] ?? ""} />}
              <Icon name="cross" />
            </a>
          ))}
      </div>
    </search>
  );
}

function HistoryFields({ filters }: { filters: Filters }) {
  return (
    <>
      <label class="field">
        Status
        <select value={filters.status ?? ""} onChange={({ currentTarget }) => setFilter("status", currentTarget.value)}>
          <option value="">Any</option>
          {Object.entries(STATUSES).map(([status, [words]]) => (
            <option value={status}>{words}</option>
          ))}
        </select>
      </label>
      <Field filter="decidedBy" filters={filters} />
      <Field filter="from" filters={filters} isDate />
      <Field filter="to" filters={filters} isDate />
      <label class="check">
        <input
          type="checkbox"
          checked={!!filters.decided}
          onChange={({ currentTarget }) => setFilter("decided", currentTarget.checked ? "true" : "")}
        />
        Only calls that were decided
      </label>
    </>
  );
}
