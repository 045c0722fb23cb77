// What a call runs on.

import { useMemo } from "preact/hooks";
import type { Call } from "../data/calls.js";
import { isRecord } from "../data/json.js";
import { Notice, Part } from "../parts/blocks.js";
import { Code, Line } from "../parts/text.js";
import { Values } from "../parts/values.js";
import { count } from "../parts/words.js";

const SHOWN_REPAIRS = 20;

export function Arguments({ call, input }: { call: Call; input: unknown }) {
  const script = useMemo(() => {
    if (call.name !== "run_script" || !isRecord(input)) return undefined;
    const { code, ...rest } = input;
    return typeof code === "string" ? { code, rest } : undefined;
  }, [input]);
  if (input === null) return <p class="quiet">They were refused, so they aren't kept.</p>;
  return (
    <div class="arguments stack">
      {script && <Code text={script.code} />}
      {(!script || Object.keys(script.rest).length > 0) && <Values value={script?.rest ?? input} />}
    </div>
  );
}

export function Repairs({ call: { repairs } }: { call: Call }) {
  if (repairs.length === 0) return null;
  return (
    <Part title="Repaired">
      <ul class="quiet">
        {repairs.slice(0, SHOWN_REPAIRS).map(({ path, kind }) => (
          <li>
            {path ? <Line text={path} /> : "All arguments"}: {kind.replaceAll("_", " ")}
          </li>
        ))}
        {repairs.length > SHOWN_REPAIRS && <li>and {count(repairs.length - SHOWN_REPAIRS, "other")}</li>}
      </ul>
    </Part>
  );
}

export function UntrustedNotice({ call }: { call: Call }) {
  if (call.trust === "trusted") return null;
  return (
    <Notice>
      <strong>This session has read untrusted content.</strong> It may have steered the model, so check that the user
      wanted this.
    </Notice>
  );
}
