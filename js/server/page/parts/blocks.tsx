// The blocks that views are laid out with.

import type { ComponentChildren } from "preact";
import { isInDoubt, messageOf } from "../data/api.js";
import { Icon, type IconName } from "./icon.js";
import { Passage } from "./text.js";

interface Parent {
  readonly children?: ComponentChildren;
}

export function Part({ title, children }: Parent & { title: string }) {
  return (
    <div class="part">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function Notice({ children }: Parent) {
  return (
    <div class="notice">
      <Icon name="warning" />
      <p>{children}</p>
    </div>
  );
}

export function Empty({ icon, title, children }: Parent & { icon: IconName; title: string }) {
  return (
    <p class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      {children}
    </p>
  );
}

/** With `ofChange`, the error is that of a request that changes something. */
export function Problem({ error, ofChange }: { error: unknown; ofChange?: boolean }) {
  if (!error) return null;
  const doubt = "The server didn't confirm this, so it may or may not have been recorded. It is safe to try again.";
  return (
    <p class="problem" role="alert">
      <Passage text={ofChange && isInDoubt(error) ? doubt : messageOf(error)} />
    </p>
  );
}
