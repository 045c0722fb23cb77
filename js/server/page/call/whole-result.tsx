// A result that was too large for the model: a page at a time, or as a file.

import { useRef, useState } from "preact/hooks";
import type { Api } from "../data/api.js";
import type { Call, Review } from "../data/calls.js";
import { parseExactly } from "../data/json.js";
import { useAction } from "../data/server.js";
import { Problem } from "../parts/blocks.js";
import { useKeptFocus } from "../parts/focus.js";
import { cutAt, reveal } from "../parts/text.js";
import { figure, sizeOf } from "../parts/words.js";

const PAGE_CHARS = 5000;
/** A larger result is shown as it is stored, without indentation. */
const INDENTED_BYTES = 4_000_000;

async function readable(file: Blob): Promise<string> {
  const json = await file.text();
  if (file.size > INDENTED_BYTES) return json;
  const value = parseExactly(json);
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

function save(file: Blob, name: string): void {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A value that has no URL is small enough to come with its call. */
async function fetchValue(api: Api, { id }: Call, url: string | undefined): Promise<Blob> {
  if (url) return api.download(`artifacts/${/^toolbay:\/\/results\/([\w-]+)$/.exec(url)?.[1] ?? id}`);
  const { value } = await api.get<{ value: unknown }>(`calls/${id}`);
  return new Blob([JSON.stringify(value)], { type: "application/json" });
}

export function WholeResult({ call, result }: { call: Call; result: NonNullable<Review["result"]> }) {
  const action = useAction();
  const [text, setText] = useState<string>();
  const file = useRef<Blob | undefined>(undefined);
  const fetchOnce = async (api: Api): Promise<Blob> => {
    file.current ??= await fetchValue(api, call, result.url);
    return file.current;
  };
  const read = () => action.run(async (api) => setText(await readable(await fetchOnce(api))));
  const download = () => action.run(async (api) => save(await fetchOnce(api), `${call.id}.json`));
  return (
    <div class="stack" ref={useKeptFocus()}>
      {text !== undefined && <Pages text={text} />}
      <Problem error={action.error} />
      <div class="actions">
        {text === undefined && (
          <button type="button" class="button" aria-disabled={action.isBusy} onClick={read}>
            Read it all
          </button>
        )}
        <button type="button" class="button" aria-disabled={action.isBusy} onClick={download}>
          Download ({sizeOf(result.bytes)})
        </button>
      </div>
    </div>
  );
}

function Pages({ text }: { text: string }) {
  const [page, setPage] = useState(1);
  const pages = Math.ceil(text.length / PAGE_CHARS);
  const turnTo = (to: number): void => setPage(Math.min(Math.max(Math.trunc(to) || 1, 1), pages));
  const shown = text.slice(cutAt(text, (page - 1) * PAGE_CHARS), cutAt(text, page * PAGE_CHARS));
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <section key={page} class="output pages" dir="ltr" tabIndex={0} aria-label="The whole result">
        {reveal(shown, "\n\t")}
      </section>
      <div class="pager">
        <button type="button" class="button" aria-disabled={page === 1} onClick={() => turnTo(page - 1)}>
          Previous
        </button>
        <label>
          Page
          <input
            type="number"
            min={1}
            max={pages}
            value={page}
            onChange={({ currentTarget }) => turnTo(currentTarget.valueAsNumber)}
          />
          of {figure(pages)}
        </label>
        <button type="button" class="button" aria-disabled={page === pages} onClick={() => turnTo(page + 1)}>
          Next
        </button>
      </div>
    </>
  );
}
