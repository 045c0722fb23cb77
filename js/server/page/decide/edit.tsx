// An edit is written, completed by the server, and only then confirmed.

import { useState } from "preact/hooks";
import type { Call, EditPreview } from "../data/calls.js";
import { parseExactly } from "../data/json.js";
import type { Action } from "../data/server.js";
import { Notice, Part } from "../parts/blocks.js";
import { Changes, Values } from "../parts/values.js";
import { Decider, FoldedNote, Step, TextField } from "./controls.js";

interface Props {
  readonly call: Call;
  readonly input: unknown;
  readonly text: string;
  readonly action: Action;
  onInput(text: string): void;
  onBack(): void;
  approve(body: object): void;
}

export function Edit({ call, input, text, action, onInput, onBack, approve }: Props) {
  const [preview, setPreview] = useState<EditPreview & { typed: unknown; completed: unknown }>();

  if (!preview) {
    // The edit goes as text, so that the server checks the very digits that were typed.
    const check = () =>
      action.run(async (api) => {
        const answer = await api.post<EditPreview>(`calls/${call.id}/preview-edit`, { input: text });
        setPreview({ ...answer, typed: parseExactly(text.trim()), completed: parseExactly(answer.inputJson) });
      });
    const submit = (
      <button type="button" class="button approve" aria-disabled={action.isBusy} onClick={check}>
        Review changes
      </button>
    );
    return (
      <Step key="write" title="Edit the arguments" changes={false} {...{ action, submit, onBack }}>
        <TextField label="Arguments to run instead, as JSON" isJson {...{ text, onInput }} />
      </Step>
    );
  }

  const { changed, complete, inputJson, typed, completed } = preview;
  // What was shown is what is sent, so a default that is random stays as it was.
  const submit = (
    <Decider tone="approve" isDisabled={action.isBusy} onPress={() => approve(changed ? { input: inputJson } : {})}>
      {changed ? "Approve with edits" : "Approve unchanged"}
    </Decider>
  );
  return (
    <Step
      key="confirm"
      title="Confirm the edit"
      back="Back"
      {...{ action, submit }}
      onBack={() => setPreview(undefined)}
    >
      {!changed && <p>Your edit changes nothing, so this is an ordinary approval.</p>}
      {changed && (
        <>
          <Part title="What changes">
            <Changes before={input} after={completed} typed={typed} />
          </Part>
          <Part title="It will run with">
            <Values value={completed} />
          </Part>
        </>
      )}
      {!complete && (
        <Notice>
          This server lacks the tool. The process that runs the call will check the edit, and may add defaults.
        </Notice>
      )}
      <FoldedNote />
    </Step>
  );
}
