// What a person can do for a call that is stuck: say what came of it, or cancel it.

import { useState } from "preact/hooks";
import type { Call } from "../data/calls.js";
import { type Action, useAction } from "../data/server.js";
import { useKept } from "../data/storage.js";
import { Notice } from "../parts/blocks.js";
import { useKeptFocus } from "../parts/focus.js";
import { Decider, Step, TextField } from "./controls.js";

const OUTCOMES = { ok: "It took effect", error: "It did not take effect" };

export function Resolve({ call, action }: { call: Call; action: Action }) {
  const [draft, setDraft] = useKept<{ status?: string; note: string }>(`outcome:${call.id}`);
  const resolve = () =>
    action.run(async (api) => {
      await api.change(`calls/${call.id}/resolve`, { status: draft?.status, note: draft?.note.trim() || undefined });
      setDraft(undefined);
    });
  const submit = (
    <Decider tone="approve" isDisabled={action.isBusy || !draft?.status} onPress={resolve}>
      Record the outcome
    </Decider>
  );
  return (
    <div class="stack" ref={useKeptFocus()}>
      <Notice>
        <strong>Nobody knows whether this call took effect.</strong> It will not run again. Check in the system that it
        acts on, and record what you find.
      </Notice>
      {draft ? (
        <Step title="What happened?" {...{ action, submit }} onBack={() => setDraft(undefined)}>
          <div class="options">
            {Object.entries(OUTCOMES).map(([status, label]) => (
              <label>
                <input
                  type="radio"
                  name="outcome"
                  checked={draft.status === status}
                  onChange={() => setDraft({ ...draft, status })}
                />
                {label}
              </label>
            ))}
          </div>
          <TextField
            label="Details (optional). They become the call's result"
            text={draft.note}
            onInput={(note) => setDraft({ ...draft, note })}
          />
        </Step>
      ) : (
        <button type="button" class="button" onClick={() => setDraft({ note: "" })}>
          Settle this call
        </button>
      )}
    </div>
  );
}

export function Cancel({ call }: { call: Call }) {
  const [isAsking, setAsking] = useState(false);
  const action = useAction();
  const noun = call.isScript ? "script" : "call";
  const cancel = () => action.run((api) => api.change(`calls/${call.id}/cancel`).then(() => setAsking(false)));
  const submit = (
    <Decider tone="deny" isDisabled={action.isBusy} onPress={cancel}>
      Yes, cancel it
    </Decider>
  );
  return (
    <div class="stack" ref={useKeptFocus()}>
      {isAsking ? (
        <Step title={`Cancel this ${noun}?`} back="Keep it" {...{ action, submit }} onBack={() => setAsking(false)}>
          <p>
            {call.isScript || call.status === "running"
              ? "It is asked to stop. What it has done so far may have taken effect."
              : "It will never run, and the model is told so."}
          </p>
        </Step>
      ) : (
        <button type="button" class="button" onClick={() => setAsking(true)}>
          Cancel {noun}
        </button>
      )}
    </div>
  );
}
