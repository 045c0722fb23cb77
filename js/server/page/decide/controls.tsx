// The controls that decide something, which must never do so by accident.

import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Action } from "../data/server.js";
import { Problem } from "../parts/blocks.js";

/** A button that has only just appeared ignores clicks for this long, as they were meant for something else. */
const ARMING_MS = 600;

interface DeciderProps {
  readonly tone: "approve" | "deny" | "";
  readonly isDisabled?: boolean;
  readonly shortcut?: string;
  readonly children: ComponentChildren;
  onPress(): void;
}

/** It ignores a second click or tap, a key that is held down, and a press that began before it was ready. */
export function Decider({ tone, isDisabled, shortcut, children, onPress }: DeciderProps) {
  const [isArmed, setArmed] = useState(false);
  const wasEarly = useRef(false);
  useEffect(() => {
    const arming = setTimeout(() => setArmed(true), ARMING_MS);
    return () => clearTimeout(arming);
  }, []);
  const isReady = isArmed && !isDisabled;
  return (
    <button
      type="button"
      class={`button decides ${tone}`}
      // Unlike `disabled`, this leaves the focus where it is.
      aria-disabled={!isReady}
      data-focus-key={shortcut}
      onPointerDown={() => {
        wasEarly.current = !isReady;
      }}
      onKeyDown={(event) => event.repeat && event.key !== "Tab" && event.preventDefault()}
      onClick={({ detail: clicks }) => isReady && (clicks === 0 || (clicks === 1 && !wasEarly.current)) && onPress()}
    >
      {children}
    </button>
  );
}

interface StepProps {
  readonly title: string;
  readonly action: Action;
  /** The button that goes on. Ctrl+Enter presses it. */
  readonly submit: ComponentChildren;
  readonly back?: string;
  /** False for a step whose request changes nothing. */
  readonly changes?: boolean;
  readonly children?: ComponentChildren;
  onBack(): void;
}

/** A step towards a decision. It takes the focus, and Escape leaves it. */
export function Step({ title, action, submit, back = "Cancel", changes = true, children, onBack }: StepProps) {
  const ref = useRef<HTMLFieldSetElement>(null);
  useLayoutEffect(() => {
    const field = ref.current?.querySelector("textarea");
    field?.setSelectionRange(0, 0);
    (ref.current?.querySelector<HTMLElement>("[type=radio]") ?? field ?? ref.current)?.focus({ preventScroll: true });
    ref.current?.scrollIntoView({ block: "nearest" });
  }, []);
  const leave = (): void => {
    if (action.isBusy) return;
    action.clear();
    onBack();
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.isComposing || event.repeat) return;
    if (event.key === "Escape") leave();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    ref.current?.querySelector<HTMLElement>(".actions > button")?.click();
  };
  return (
    <fieldset class="step" tabIndex={-1} ref={ref} onKeyDown={onKeyDown}>
      <legend>{title}</legend>
      {children}
      <Problem error={action.error} ofChange={changes} />
      <div class="actions">
        {submit}
        <button type="button" class="button" onClick={leave}>
          {back}
        </button>
      </div>
    </fieldset>
  );
}

export function TextField(props: { label: string; text: string; isJson?: boolean; onInput(text: string): void }) {
  const { label, text, isJson, onInput } = props;
  return (
    <label class="field">
      {label}
      <textarea
        class={isJson ? "json" : undefined}
        rows={isJson ? Math.max(4, text.split("\n", 14).length + 1) : 2}
        spellcheck={!isJson}
        autocapitalize={isJson ? "off" : "sentences"}
        dir="ltr"
        value={text}
        onInput={({ currentTarget }) => onInput(currentTarget.value)}
      />
    </label>
  );
}

export function FoldedNote() {
  return <p class="folded-note">Part of the arguments is folded. Approving runs it all.</p>;
}
