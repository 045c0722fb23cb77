// The order of a turn's calls, where they are run one by one. See `crates/toolbay/src/pipeline/queue.rs`.

import type { Native, PlaceHandle } from "../../native/index.js";
import type { CallQueue, Place } from "../internals.js";

const handles = new WeakMap<Place, PlaceHandle>();

export function createCallQueue(native: Native): CallQueue {
  const queue = native.createQueue();
  return {
    take() {
      const handle = native.takePlace(queue);
      const place = { release: () => native.releasePlace(handle) };
      handles.set(place, handle);
      return place;
    },
  };
}

export function handleOf(place: Place | undefined): PlaceHandle | undefined {
  return place && handles.get(place);
}
