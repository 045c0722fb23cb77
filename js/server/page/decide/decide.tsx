// The ways to decide a call that waits.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Call } from "../data/calls.js";
import type { Action } from "../data/server.js";
import { Problem } from "../parts/blocks.js";
import { editable } from "../parts/values.js";
import { AlwaysAllow, canAlwaysAllow } from "./always-allow.js";
import { Decider, FoldedNote, Step, TextField } from "./controls.js";
import { Edit } from "./edit.js";

/** A step that has been begun, and what has been typed in it. */
export interface Draft {
  readonly step: "edit" | "deny" | "always";
  readonly text: string;
}

export const REASON_LABEL = "Reason (optional). The model will read it";

interface Props {
  readonly call: Call;
  readonly input: unknown;
  readonly action: Action;
  readonly draft: Draft | undefined;
  onDraft(draft: Draft | undefined): void;
}

export function Decide({ call, input, action, draft, onDraft }: Props) {
  const [recorded, setRecorded] = useState<string>();
  const left = useRef<Draft["step"] | undefined>(undefined);
  const decide = (verdict: "approve" | "deny", body = {}) =>
    action.run(async (api) => {
      await api.change(`calls/${call.id}/${verdict}`, body);
      setRecorded(verdict === "approve" ? "Approved." : "Denied.");
      onDraft(undefined);
    });
  const begin = (step: Draft["step"]): void => {
    if (action.isBusy) return;
    action.clear();
    left.current = step;
    onDraft({ step, text: step === "edit" ? editable(input) : "" });
  };
  const approve = (body = {}) => decide("approve", body);
  const shared = { action, onBack: () => onDraft(undefined) };

  if (recorded) return <p class="card">{recorded}</p>;
  if (!draft) return <Choices {...{ call, action, begin, approve }} left={left.current} />;
  const onInput = (text: string): void => onDraft({ ...draft, text });
  if (draft.step === "edit") return <Edit {...shared} {...{ call, input, onInput, approve }} text={draft.text} />;
  if (draft.step === "always") return <AlwaysAllow {...shared} {...{ call, input, approve }} />;
  const deny = () => decide("deny", { reason: draft.text.trim() || undefined });
  const submit = (
    <Decider tone="deny" isDisabled={action.isBusy} onPress={deny}>
      Deny call
    </Decider>
  );
  return (
    <Step {...shared} title="Deny this call" submit={submit}>
      <TextField label={REASON_LABEL} text={draft.text} onInput={onInput} />
    </Step>
  );
}

interface ChoicesProps extends Pick<Props, "call" | "action"> {
  /** The step that was just left, whose button gets the focus back. */
  readonly left: Draft["step"] | undefined;
  begin(step: Draft["step"]): void;
  approve(): void;
}

function Choices({ call, action, left, begin, approve }: ChoicesProps) {
  const returnTo = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => returnTo.current?.focus(), []);
  const choice = (step: Draft["step"], label: string, key?: string) => (
    <button
      type="button"
      class="button"
      data-key={key}
      ref={step === left ? returnTo : null}
      onClick={() => begin(step)}
    >
      {label}
    </button>
  );
  return (
    <div class="choices">
      <FoldedNote />
      <Problem error={action.error} ofChange />
      <div class="actions">
        <Decider tone="approve" shortcut="a" isDisabled={action.isBusy} onPress={() => approve()}>
          Approve
        </Decider>
        {choice("edit", "Edit", "e")}
        {choice("deny", "Deny", "d")}
        {canAlwaysAllow(call) && choice("always", "Always allow")}
      </div>
    </div>
  );
}
