// The core's measurements as OpenTelemetry metrics. Like `trace.ts`, it finds the app's provider in the API's global.

import type { Measurement } from "../../native/messages.js";
import { codeOf } from "../../shared/errors.js";
import type { Bridge } from "./bridge.js";

interface Histogram {
  record(value: number, attributes: object): void;
}

interface Observations {
  observe(value: number, attributes: object): void;
}

export interface MeterProvider {
  getMeter(name: string): {
    createCounter(name: string, options: object): { add(value: number, attributes: object): void };
    createHistogram(name: string, options: object): Histogram;
    createObservableGauge(name: string, options: object): { addCallback(read: (to: Observations) => unknown): void };
  };
}

/** What the conventions call a value that is outside the known set. */
const OTHER = "_OTHER";
/** An app may name tools as it goes, for one user or one request. */
const MOST_TOOLS = 256;
const CALL_SECONDS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120];
const DECISION_SECONDS = [1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86_400, 3 * 86_400, 7 * 86_400];

/** The instruments of one provider, which all runtimes share. */
export class Metrics {
  static readonly #ofProvider = new WeakMap<MeterProvider, Metrics>();
  readonly #calls;
  readonly #callDuration;
  readonly #decisionDuration;
  readonly #tools = new Set<string>();
  /** The runtimes whose waiting calls are counted. It keeps none of them alive. */
  readonly #runtimes = new Set<WeakRef<Bridge>>();
  readonly #collected = new FinalizationRegistry<WeakRef<Bridge>>((runtime) => this.#runtimes.delete(runtime));

  /** The provider's instruments, which from now on count this runtime's waiting calls too. */
  static join(provider: MeterProvider, bridge: Bridge): Metrics {
    const metrics = Metrics.#ofProvider.get(provider) ?? new Metrics(provider);
    Metrics.#ofProvider.set(provider, metrics);
    const runtime = new WeakRef(bridge);
    metrics.#runtimes.add(runtime);
    metrics.#collected.register(bridge, runtime);
    return metrics;
  }

  private constructor(provider: MeterProvider) {
    const meter = provider.getMeter("toolbay");
    const seconds = (name: string, description: string, explicitBucketBoundaries: number[]): Histogram =>
      meter.createHistogram(name, { description, unit: "s", advice: { explicitBucketBoundaries } });
    this.#calls = meter.createCounter("toolbay.calls", { description: "Calls that have ended", unit: "{call}" });
    this.#callDuration = seconds("toolbay.call.duration", "A call's time, without waits for approval", CALL_SECONDS);
    this.#decisionDuration = seconds("toolbay.decision.duration", "The time to a yes or a no", DECISION_SECONDS);
    meter
      .createObservableGauge("toolbay.calls.waiting", { description: "Stored calls yet to start", unit: "{call}" })
      .addCallback((observations) => this.#countWaiting(observations));
  }

  record(point: Measurement): void {
    if (point.tool !== null && this.#tools.size < MOST_TOOLS) this.#tools.add(point.tool);
    const tool = { "gen_ai.tool.name": point.tool !== null && this.#tools.has(point.tool) ? point.tool : OTHER };
    if (point.of === "decision") {
      this.#decisionDuration.record(point.seconds, { ...tool, "toolbay.call.approved": point.approved });
      return;
    }
    const attributes = {
      ...tool,
      "toolbay.call.status": point.status,
      ...(point.code && { "error.type": point.code }),
    };
    this.#calls.add(1, attributes);
    if (point.seconds !== null) this.#callDuration.record(point.seconds, attributes);
  }

  /** It asks the stores, since a call may be parked in one process and decided in another. Each counts once. */
  async #countWaiting(observations: Observations): Promise<void> {
    const counted = new Set<string | Bridge>();
    let [undecided, approved] = [0, 0];
    for (const runtime of this.#runtimes) {
      const bridge = runtime.deref();
      if (bridge?.metrics !== this || counted.has(bridge.store ?? bridge)) continue;
      try {
        const { native, runtimeId } = bridge;
        const counts = await bridge.operate<[number, number]>((token) => native.metrics.countWaiting(runtimeId, token));
        [undecided, approved] = [undecided + counts[0], approved + counts[1]];
        counted.add(bridge.store ?? bridge);
      } catch (error) {
        if (codeOf(error) !== "closed") throw error;
        this.#runtimes.delete(runtime);
      }
    }
    observations.observe(undecided, { "toolbay.call.approved": false });
    observations.observe(approved, { "toolbay.call.approved": true });
  }
}
