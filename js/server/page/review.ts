// One waiting call, and the means to decide it. A review is made for its call and never shows another.

import { type Api, codeOf, messageOf } from "./api.js";
import { type Call, type CallState, isStale, isWaiting } from "./calls.js";
import { button, element, fill, hasFocus, icon } from "./dom.js";
import {
  decisionOf,
  factsOf,
  labelsOf,
  reasonsOf,
  repairsOf,
  resultOf,
  section,
  statusOf,
  trustLabelOf,
} from "./parts.js";
import { line, passage } from "./text.js";
import { editable, table } from "./values.js";

/** A button that has only just appeared ignores clicks for this long, as they were meant for something else. */
const ARMING_MS = 500;

type Verdict = "approve" | "deny";

export interface ReviewOptions {
  readonly api: Api;
  readonly description: string | undefined;
  /** Called when the call no longer waits, with its state if that is known. */
  onDecided(latest?: CallState): void;
}

export class Review {
  readonly element: HTMLElement;
  readonly #call: Call;
  readonly #options: ReviewOptions;
  readonly #heading: HTMLElement;
  readonly #controls = element("div", { class: "controls" });
  readonly #problem = element("p", { class: "problem", id: "problem", role: "alert" });
  readonly #outcome = element("div", { class: "outcome", role: "status", tabindex: "-1" });
  #state: "waiting" | "sending" | "settled" = "waiting";
  #latest: CallState;
  #field: HTMLTextAreaElement | undefined;
  #arming: number | undefined;

  constructor(call: Call, options: ReviewOptions) {
    this.#call = call;
    this.#latest = call;
    this.#options = options;
    this.#heading = element("h2", { tabindex: "-1" }, line(call.name));
    this.element = element(
      "article",
      { class: "review" },
      element("header", {}, this.#heading, ...labelsOf(call), trustLabelOf(call)),
      !!options.description && element("p", { class: "quiet" }, line(options.description, 400)),
      call.trust === "untrusted" && untrustedNotice(),
      reasonsOf(call),
      section("Arguments", table(call.input)),
      repairsOf(call),
      factsOf(call),
      element(
        "p",
        { class: "folded-note" },
        icon("warning"),
        "Part of the arguments is folded. Approving runs it all.",
      ),
      this.#controls,
      this.#outcome,
    );
    this.#controls.addEventListener("keydown", (event) => {
      if (event.repeat && event.key === "Enter" && event.target !== this.#field) event.preventDefault();
    });
    this.#offerChoices();
  }

  /** Whether an edit or a reason is being written. */
  get hasDraft(): boolean {
    return this.#field !== undefined;
  }

  focus(): void {
    this.#heading.focus();
  }

  /** To be called whenever it comes into view. */
  arm(): void {
    this.#setEnabled(false);
    this.#arming = setTimeout(() => this.#setEnabled(this.#state === "waiting"), ARMING_MS);
  }

  /** Puts the outcome in place of the buttons. What was being written stays, to be copied. */
  settle(incoming?: CallState): void {
    if (incoming && !isStale(incoming, this.#latest)) this.#latest = incoming;
    else if (this.#state === "settled") return;
    const hadFocus = (hasFocus(this.#controls) && document.activeElement !== this.#field) || hasFocus(this.#outcome);
    this.#state = "settled";
    this.element.classList.add("settled");
    if (this.#field) this.#field.readOnly = true;
    this.#controls.querySelector(".actions")?.remove();
    this.#problem.remove();
    const latest = this.#latest;
    if (isWaiting(latest)) fill(this.#outcome, element("p", {}, "This call is no longer waiting."));
    else {
      const decision = latest.decision ? decisionOf(latest.decision) : element("p", {}, "It ended undecided.");
      fill(this.#outcome, element("header", {}, decision, statusOf(latest)), resultOf(latest));
    }
    if (hadFocus) this.#focusOutcome();
  }

  #focusOutcome(): void {
    this.#outcome.focus({ preventScroll: true });
    this.#outcome.scrollIntoView({ block: "nearest" });
  }

  #setEnabled(isEnabled: boolean): void {
    clearTimeout(this.#arming);
    // Unlike `disabled`, this leaves the focus where it is.
    for (const each of this.#controls.querySelectorAll(".decides")) each.ariaDisabled = String(!isEnabled);
  }

  #decider(label: string, verdict: Verdict, body: () => object): HTMLButtonElement {
    const onClick = ({ detail: clicks }: MouseEvent): void => {
      if (made.ariaDisabled !== "true" && clicks <= 1) void this.#decide(verdict, body());
    };
    const made = button(label, onClick, `decides ${verdict}`);
    return made;
  }

  #offerChoices(focused?: Verdict): void {
    const others = {
      approve: button("Edit", () => this.#offerForm("approve")),
      deny: button("Deny", () => this.#offerForm("deny")),
    };
    const approve = this.#decider("Approve", "approve", () => ({}));
    this.#field = undefined;
    fill(this.#problem);
    fill(this.#controls, element("div", { class: "actions" }, approve, others.approve, others.deny), this.#problem);
    this.arm();
    if (focused) others[focused].focus();
  }

  #offerForm(verdict: Verdict): void {
    if (this.#state !== "waiting") return;
    const isEdit = verdict === "approve";
    const field = element("textarea", { id: "draft", "aria-describedby": "problem", spellcheck: "false", dir: "ltr" });
    field.value = isEdit ? editable(this.#call.input) : "";
    field.rows = isEdit ? Math.max(4, field.value.split("\n", 14).length + 1) : 2;
    field.classList.toggle("json", isEdit);
    // The edit goes as text, so that the server validates the exact digits that were typed.
    const submit = isEdit
      ? this.#decider("Approve with edits", verdict, () => ({ input: field.value }))
      : this.#decider("Deny call", verdict, () => ({ reason: field.value.trim() || undefined }));
    const cancel = button("Cancel", () => this.#state === "waiting" && this.#offerChoices(verdict));
    field.addEventListener("keydown", ({ key, ctrlKey, metaKey, isComposing }) => {
      if (isComposing || this.#state !== "waiting") return;
      if (key === "Enter" && (ctrlKey || metaKey)) submit.click();
      if (key === "Escape") cancel.click();
    });
    const label = isEdit ? "Arguments to run instead, as JSON" : "Reason (optional). The model will read it";
    this.#field = field;
    fill(this.#problem);
    fill(
      this.#controls,
      element("label", { for: "draft" }, label),
      field,
      this.#problem,
      element("div", { class: "actions" }, submit, cancel),
    );
    field.setSelectionRange(0, 0);
    field.focus();
    this.#controls.scrollIntoView({ block: "nearest" });
  }

  async #decide(verdict: Verdict, body: object): Promise<void> {
    if (this.#state !== "waiting") return;
    const { api, onDecided } = this.#options;
    this.#state = "sending";
    this.#setEnabled(false);
    fill(this.#problem);
    try {
      const latest = await api.request<CallState>(`calls/${this.#call.id}/${verdict}`, body);
      const hadFocus = hasFocus(this.#controls);
      // An edit stays in view, as it is what runs.
      if (verdict === "deny") fill(this.#controls);
      this.#field = undefined;
      onDecided(latest);
      if (hadFocus) this.#focusOutcome();
    } catch (error) {
      this.#refused(error);
    }
  }

  #refused(error: unknown): void {
    const code = codeOf(error);
    if (code === "already_decided" || code === "not_found") this.#options.onDecided();
    if (this.#state === "settled") {
      const late = element(
        "p",
        { class: "problem", role: "alert" },
        "The call was settled before this answer counted.",
      );
      if (code !== "unreachable") this.#controls.append(late);
      return;
    }
    this.#state = "waiting";
    this.#setEnabled(true);
    const unsure = "The server didn't answer, so this may not have been recorded. It is safe to try again.";
    fill(this.#problem, passage(code === "unreachable" ? unsure : messageOf(error)));
    this.#field?.setAttribute("aria-invalid", String(code === "invalid_input" || code === "denied"));
    this.#field?.focus();
    this.#controls.scrollIntoView({ block: "nearest" });
  }
}

function untrustedNotice(): HTMLElement {
  const title = element("strong", {}, "This session has read untrusted content.");
  const advice = " It may have steered the model, so check that the user wanted this.";
  return element("div", { class: "notice" }, icon("warning"), element("p", {}, title, advice));
}
