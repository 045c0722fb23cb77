// The rows of a list of calls.

import { verbOf } from "../call/outcome.js";
import { linkTo } from "../data/address.js";
import { type Call, isWaiting } from "../data/calls.js";
import { Icon } from "../parts/icon.js";
import { Age, Labels, StatusLabel } from "../parts/labels.js";
import { Line } from "../parts/text.js";
import { Preview } from "../parts/values.js";

export interface Row {
  readonly call: Call;
  /** Whether it has left the list, and is kept only so that nothing moves. */
  readonly isGone: boolean;
}

interface Props {
  readonly rows: readonly Row[];
  readonly open: readonly string[];
  /** Absent where calls can't be selected. */
  readonly selected: readonly string[] | undefined;
  onToggle(id: string): void;
}

function moveFocus(event: KeyboardEvent & { currentTarget: HTMLElement }): void {
  const links = [...event.currentTarget.querySelectorAll("a")];
  const at = links.findIndex((link) => link.parentElement?.contains(document.activeElement));
  const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: links.length - 1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  links[to]?.focus();
}

export function Rows({ rows, open, selected, onToggle }: Props) {
  // The list is one stop for Tab, and arrows move within it.
  const stop = rows.find(({ call }) => open.includes(call.id)) ?? rows[0];
  return (
    <ul onKeyDown={moveFocus}>
      {rows.map((row) => {
        const { call, isGone } = row;
        const canSelect = selected && !isGone;
        const selectBySpace = (event: KeyboardEvent): void => {
          if (event.key !== " " || !canSelect) return;
          event.preventDefault();
          onToggle(call.id);
        };
        return (
          <li key={call.id} class={isGone ? "row gone" : "row"} data-call={call.id}>
            {selected && (
              <label class="select">
                <input
                  type="checkbox"
                  tabIndex={-1}
                  disabled={isGone}
                  aria-label="Select"
                  data-key={open.length === 1 && open[0] === call.id ? "x" : undefined}
                  checked={selected.includes(call.id)}
                  onChange={() => onToggle(call.id)}
                />
              </label>
            )}
            <a
              href={linkTo({ calls: [call.id] })}
              tabIndex={row === stop ? 0 : -1}
              aria-current={open.includes(call.id)}
              onKeyDown={selectBySpace}
            >
              <Summary {...row} showsStatus={!selected} />
            </a>
          </li>
        );
      })}
    </ul>
  );
}

function Summary({ call, isGone, showsStatus }: Row & { showsStatus: boolean }) {
  const { decision, parentId } = call;
  const who = call.userId ?? call.sessionId;
  return (
    <>
      <span class="name">
        <Line text={call.name} />
        {showsStatus && <StatusLabel call={call} />}
        {isGone && !showsStatus ? <span class="status plain">Settled</span> : <Age time={call.createdAt} />}
      </span>
      <Preview value={call.editedInput ?? call.input} />
      <span class="marks">
        {decision && (
          <span class="decided">
            {verbOf(call)}
            {decision.by && " by "}
            {decision.by && <Line text={decision.by} />}
          </span>
        )}
        {isWaiting(call) && <Labels call={call} brief />}
        {isWaiting(call) && call.heldFor?.some(({ gate }) => gate === "quota") && (
          <span class="label plain">Quota</span>
        )}
        {parentId && (
          <span class="label plain">
            <Icon name="code" />
            Script
          </span>
        )}
        {who !== undefined && <Line text={who} />}
      </span>
    </>
  );
}
