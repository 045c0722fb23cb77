// Keys that work anywhere outside a field. None of them decides a call.

import { useEffect } from "preact/hooks";
import { useKept } from "./data/storage.js";
import { isTyping } from "./parts/focus.js";

const KEYS = {
  "/": "Search",
  "j k": "Open the next or the previous call",
  a: "Go to Approve, which Enter then presses",
  "e d": "Edit or deny",
  "x r": "Select the open call, and review those selected",
  "↑ ↓ Space": "In the list: move, and select",
  "Ctrl+Enter Esc": "Send a form, or leave it",
  "?": "Show these keys",
};

/** After a key that is no shortcut, the keys that follow within this long of each other are taken for text. */
const TEXT_PAUSE_MS = 1500;

/** When the last key of such text was pressed. */
let textAt = -Infinity;
/** What the last key gave the focus to. */
let wentTo: HTMLElement | null = null;

/** Whether a key is part of text that was meant for a field, as "anna smith" would otherwise press Approve. */
function isStrayText(event: KeyboardEvent): boolean {
  const { key, timeStamp } = event;
  const hasLeft = wentTo === document.activeElement;
  if (hasLeft) wentTo?.blur();
  wentTo = null;
  const isText = timeStamp - textAt < TEXT_PAUSE_MS || (key === " " ? hasLeft : !/[jkaedxr/?]/.test(key));
  if (isText) textAt = timeStamp;
  return isText && key !== "/";
}

function openNeighbour(step: number): void {
  const links = [...document.querySelectorAll<HTMLElement>(".row > a")];
  const link = links[links.findIndex(({ ariaCurrent }) => ariaCurrent === "true") + step];
  link?.scrollIntoView({ block: "nearest" });
  link?.click();
}

/** A key clicks the element that has it as `data-key`, or goes to the one that has it as `data-focus-key`. */
function onKeyDown(event: KeyboardEvent): void {
  const { key, ctrlKey, metaKey, altKey } = event;
  if (ctrlKey || metaKey || altKey || isTyping() || key.length > 1 || isStrayText(event)) return;
  const [clicked, focused] = ["key", "focus-key"].map((name) =>
    document.querySelector<HTMLElement>(`[data-${name}="${key}"]`),
  );
  if (key === "j" || key === "k") openNeighbour(key === "j" ? 1 : -1);
  if (clicked ?? focused) event.preventDefault();
  clicked?.click();
  focused?.focus();
  wentTo = focused ?? null;
}

export function Shortcuts() {
  const [isOff, setOff] = useKept<boolean>("shortcuts-off");
  useEffect(() => {
    if (isOff) return undefined;
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [isOff]);
  return (
    <>
      <button type="button" class="button keys" popovertarget="keys" data-key="?">
        Shortcuts
      </button>
      <div id="keys" popover="auto">
        <dl>
          {Object.entries(KEYS).map(([keys, meaning]) => (
            <div>
              <dt>
                {keys.split(" ").map((key) => (
                  <kbd>{key}</kbd>
                ))}
              </dt>
              <dd>{meaning}</dd>
            </div>
          ))}
        </dl>
        <label class="check">
          <input type="checkbox" checked={!isOff} onChange={() => setOff(!isOff)} />
          Use single keys
        </label>
      </div>
    </>
  );
}
