// How views read from the server and write to it.

import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { Api } from "./api.js";
import type { LiveEvent, Me, Review } from "./calls.js";
import { type Live, sleep } from "./live.js";

/** The least time between two reads of one thing, so that a busy server can't keep the page busy. */
const REREAD_MS = 300;

export interface Server {
  readonly api: Api;
  readonly live: Live;
  readonly me: Me;
}

export const ServerContext = createContext<Server>(undefined as never);
export const useServer = (): Server => useContext(ServerContext);

export interface Loaded<Value> {
  /** The last that was read, perhaps under an earlier key. */
  readonly value?: Value | undefined;
  readonly isCurrent: boolean;
  /** Why the last read failed, if it did. */
  readonly error?: unknown;
}

/**
 * Reads something, and again when `key` changes or an event concerns it. Reads go one at a time, so a value never gives
 * way to an older one. Once a value `isFinal`, it isn't read again under that key.
 */
export function useLoaded<Value>(
  key: string,
  load: (api: Api) => Promise<Value>,
  concerns: (event: LiveEvent) => boolean = () => false,
  isFinal: (value: Value) => boolean = () => false,
): Loaded<Value> {
  const { api, live } = useServer();
  const [state, setState] = useState<{ key?: string; value?: Value | undefined; error?: unknown }>({});
  useEffect(() => {
    let [isStale, isReading, isOver] = [false, false, false];
    async function read(): Promise<void> {
      isStale = true;
      if (isReading) return;
      for (isReading = true; isStale && !isOver; await sleep(REREAD_MS)) {
        isStale = false;
        const next = await load(api).then(
          (value) => ({ key, value, error: undefined }),
          (error: unknown) => ({ error }),
        );
        if (!isOver) setState((last) => ({ ...last, ...next }));
        isOver ||= "value" in next && isFinal(next.value);
      }
      isReading = false;
    }
    const stop = live.listen((event) => void ((!event || concerns(event)) && read()));
    void read();
    return () => {
      isOver = true;
      stop();
    };
  }, [key]);
  return { value: state.value, isCurrent: state.key === key, error: state.error };
}

export const loadReview = (api: Api, id: string): Promise<Review> => api.get(`calls/${id}/review`);

export interface Action {
  readonly isBusy: boolean;
  /** Why the last attempt failed, if it did. */
  readonly error: unknown;
  /** Does nothing while an earlier attempt is under way. Afterwards the page reads everything again. */
  run(work: (api: Api) => Promise<unknown>): Promise<void>;
  clear(): void;
}

export function useAction(): Action {
  const { api, live } = useServer();
  const [state, setState] = useState<{ isBusy?: true; error?: unknown }>({});
  const isRunning = useRef(false);
  return {
    isBusy: state.isBusy ?? false,
    error: state.error,
    async run(work) {
      if (isRunning.current) return;
      isRunning.current = true;
      setState({ isBusy: true });
      setState(
        await work(api).then(
          () => ({}),
          (error: unknown) => ({ error }),
        ),
      );
      isRunning.current = false;
      live.refresh();
    },
    clear: () => setState(({ error: _, ...rest }) => rest),
  };
}
