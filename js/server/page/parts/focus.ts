// Keeps the keyboard's place as the page changes.

import { useLayoutEffect, useRef } from "preact/hooks";

/** A ref. If a render removes what had the focus inside its element, the element itself takes it. */
export function useKeptFocus(): (element: HTMLElement | null) => void {
  const { current: kept } = useRef({
    element: null as HTMLElement | null,
    ref(element: HTMLElement | null) {
      kept.element = element;
    },
  });
  const hadFocus = kept.element?.contains(document.activeElement);
  useLayoutEffect(() => {
    if (!hadFocus || !kept.element || document.activeElement !== document.body) return;
    kept.element.tabIndex = -1;
    kept.element.focus({ preventScroll: true });
  });
  return kept.ref;
}

export const isTyping = (): boolean =>
  document.activeElement?.matches("textarea, select, input:not([type=checkbox], [type=radio])") ?? false;

/** A ref whose element takes the focus when it appears. */
export function takeFocus(element: HTMLElement | null): void {
  element?.focus();
}
