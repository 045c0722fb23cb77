// The calls that wait. Only the open one can be decided, and only the user can open another in its place.

import type { Api } from "./api.js";
import { type Call, type CallState, isOver, isStale, isWaiting } from "./calls.js";
import { button, element, fill, hasFocus, icon, setText } from "./dom.js";
import { age, labelsOf, statusOf, trustLabelOf } from "./parts.js";
import { Review } from "./review.js";
import { count, line } from "./text.js";
import { preview } from "./values.js";

/** How long the row of a settled call lingers. */
const LINGER_MS = 3000;

interface Row {
  readonly call: Call;
  readonly item: HTMLElement;
  readonly opener: HTMLButtonElement;
  readonly state: HTMLElement;
  review?: Review;
  /** When it stopped waiting, and its latest known state. */
  settled?: { readonly at: number; readonly latest: CallState | undefined };
}

export interface InboxOptions {
  readonly api: Api;
  /** Each tool's description, by its name. */
  readonly descriptions: ReadonlyMap<string, string>;
  onDecided(): void;
}

export class Inbox {
  readonly #list = element("ul");
  readonly #count = element("span", { class: "count" });
  readonly #beyond = element("span", { class: "quiet" });
  readonly #spoken = element("p", { class: "spoken", role: "status" });
  readonly #slot = element("div", {}, element("p", { class: "empty" }, "Loading…"));
  readonly #next = button("Next call", () => this.#openNext(), "next");
  readonly #pane = element("section", { class: "pane", "aria-label": "Open call" }, this.#slot, this.#next);
  readonly #queue = element(
    "section",
    { class: "queue", "aria-label": "Waiting calls" },
    element("header", {}, element("h2", {}, "Waiting"), this.#count, this.#beyond, this.#spoken),
    this.#list,
  );
  readonly elements = [this.#queue, this.#pane];
  readonly #options: InboxOptions;
  /** In the order shown. A new row always goes last. */
  readonly #rows = new Map<string, Row>();
  #open: Row | undefined;
  #unlisted = 0;

  constructor(options: InboxOptions) {
    this.#options = options;
    this.#next.hidden = true;
    this.#list.addEventListener("keydown", (event) => this.#moveFocus(event));
  }

  /** The open call, if it no longer waits and its result has not arrived. */
  get unfinished(): string | undefined {
    const { call, settled } = this.#open ?? {};
    return settled && !(settled.latest && isOver(settled.latest)) ? call?.id : undefined;
  }

  /** Takes the oldest of the calls that wait, and how many do. */
  show(waiting: readonly Call[], total: number): void {
    const ids = new Set(waiting.map(({ id }) => id));
    for (const [id, row] of this.#rows) if (!ids.has(id)) this.#settle(row);
    for (const call of waiting) if (!this.#rows.has(call.id)) this.#add(call);
    this.#unlisted = total - waiting.length;
    const [first] = this.#waiting();
    if (!this.#open && first) this.#show(first);
    else if (!this.#open) fill(this.#slot, nothingWaits());
    this.#recount();
  }

  update(incoming: CallState): void {
    const row = this.#rows.get(incoming.id);
    if (!row || isWaiting(incoming) || (incoming.status === "running" && !incoming.decision)) return;
    this.#settle(row, incoming);
    this.#recount();
  }

  /** Drops the rows of settled calls, but none while the pointer or the focus is on the list. */
  tidy(): void {
    if (hasFocus(this.#list) || (matchMedia("(hover)").matches && this.#list.matches(":hover"))) return;
    for (const [id, row] of this.#rows) {
      if (!row.settled || Date.now() - row.settled.at < LINGER_MS) continue;
      if (row === this.#open || row.review?.hasDraft) continue;
      row.item.remove();
      this.#rows.delete(id);
    }
  }

  #waiting(): Row[] {
    return [...this.#rows.values()].filter(({ settled }) => !settled);
  }

  #add(call: Call): void {
    const state = element("span", { class: "state" }, age(call.createdAt));
    const who = call.userId ?? call.sessionId;
    const opener = element(
      "button",
      { type: "button", tabindex: "-1" },
      element("span", { class: "name" }, line(call.name), state),
      element("span", { class: "preview" }, preview(call.input)),
      element(
        "span",
        { class: "marks" },
        trustLabelOf(call),
        call.annotations.destructive && labelsOf(call)[0],
        who !== undefined && line(who),
      ),
    );
    const row = { call, opener, state, item: element("li", {}, opener) };
    opener.addEventListener("click", () => this.#show(row).focus());
    this.#rows.set(call.id, row);
    this.#list.append(row.item);
  }

  #settle(row: Row, incoming?: CallState): void {
    const known = row.settled?.latest;
    if (row.settled && (!incoming || (known && isStale(incoming, known)))) return;
    row.settled = { at: row.settled?.at ?? Date.now(), latest: incoming };
    row.item.classList.add("settled");
    fill(row.state, incoming ? statusOf(incoming) : "Settled");
    row.review?.settle(incoming);
  }

  #show(row: Row): Review {
    const before = this.#open;
    if (before && before !== row) {
      before.opener.ariaCurrent = null;
      before.opener.tabIndex = -1;
      if (before.settled) delete before.review;
    }
    this.#open = row;
    row.opener.ariaCurrent = "true";
    row.opener.tabIndex = 0;
    row.review ??= this.#reviewOf(row);
    fill(this.#slot, row.review.element);
    row.review.arm();
    this.#pane.scrollTop = 0;
    this.#recount();
    return row.review;
  }

  #reviewOf(row: Row): Review {
    const { api, descriptions, onDecided } = this.#options;
    const review = new Review(row.call, {
      api,
      description: descriptions.get(row.call.name),
      onDecided: (latest) => {
        this.#settle(row, latest);
        this.#recount();
        onDecided();
      },
    });
    if (row.settled) review.settle(row.settled.latest);
    return review;
  }

  #openNext(): void {
    const rows = [...this.#rows.values()];
    const later = this.#open ? rows.slice(rows.indexOf(this.#open)) : [];
    const next = [...later, ...rows].find(({ settled }) => !settled);
    if (!next) return;
    next.item.scrollIntoView({ block: "nearest", inline: "nearest" });
    this.#show(next).focus();
  }

  #recount(): void {
    const listed = this.#waiting().length;
    const total = listed + this.#unlisted;
    setText(this.#count, total.toLocaleString("en"));
    setText(this.#beyond, this.#unlisted > 0 ? `oldest ${listed} shown` : "");
    setText(this.#spoken, `${count(total, "call")} waiting`);
    document.title = total > 0 ? `(${total}) Toolbay` : "Toolbay";
    const isHidden = !this.#open?.settled || listed === 0;
    if (isHidden && hasFocus(this.#next)) this.#open?.review?.focus();
    this.#next.hidden = isHidden;
  }

  #moveFocus(event: KeyboardEvent): void {
    const openers = [...this.#rows.values()].map(({ opener }) => opener);
    const at = openers.indexOf(event.target as HTMLButtonElement);
    const [back, on] = [at - 1, at + 1];
    const moves = { ArrowUp: back, ArrowLeft: back, ArrowDown: on, ArrowRight: on, Home: 0, End: openers.length - 1 };
    if (!Object.hasOwn(moves, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    openers[moves[event.key as keyof typeof moves]]?.focus();
  }
}

function nothingWaits(): HTMLElement {
  const title = element("strong", {}, "Nothing is waiting");
  return element("p", { class: "empty" }, icon("check"), title, "A call that needs approval will open here.");
}
