import { useRef, useState } from "preact/hooks";
import { Problem } from "./parts/blocks.js";
import { takeFocus } from "./parts/focus.js";

export function Brand() {
  return (
    <h1>
      <img src="page/icon.svg" alt="" />
      Toolbay
    </h1>
  );
}

/** `onKey` resolves to why it failed, if it did. */
export function SignIn({ why, onKey }: { why: string; onKey(key: string): Promise<string | undefined> }) {
  const [problem, setProblem] = useState<string | undefined>(why);
  const isBusy = useRef(false);
  const submit = async (event: SubmitEvent & { currentTarget: HTMLFormElement }): Promise<void> => {
    event.preventDefault();
    const field = event.currentTarget.querySelector("input");
    if (isBusy.current || !field) return;
    isBusy.current = true;
    setProblem(undefined);
    setProblem(await onKey(field.value.trim()));
    isBusy.current = false;
    field.select();
  };
  return (
    <main class="sign-in">
      <Brand />
      <p>Sign in to approve your agents' calls.</p>
      <form class="stack" onSubmit={submit}>
        <label class="field">
          API key
          {/* It has no name, so no submission could carry it. */}
          <input type="password" autocomplete="off" required ref={takeFocus} />
        </label>
        <Problem error={problem} />
        <button type="submit" class="button approve">
          Sign in
        </button>
      </form>
      <p class="quiet">
        It is kept for this tab only. To make one: <code>toolbay keys create --scopes approve</code>
      </p>
    </main>
  );
}

export function Reconnecting({ onSignOut }: { onSignOut(): void }) {
  return (
    <main class="sign-in">
      <Brand />
      <p role="status">The server can't be reached. You are still signed in, and the page keeps trying.</p>
      <button type="button" class="button" onClick={onSignOut}>
        Sign out
      </button>
    </main>
  );
}
