// Repeats a request while the tab is visible, and knows whether its last result is current.

import { ApiError } from "./api.js";

const INTERVAL_MS = 1000;
const STALE_AFTER_MS = 2500;

export class Poller {
  #fetchData;
  #onResult;
  #controller;
  #timer;
  #respondedAt;

  /** When the server last responded, by the browser's clock. */
  updatedAt;

  /** `onResult` receives `{ data }` or `{ error }`. */
  constructor(fetchData, onResult) {
    this.#fetchData = fetchData;
    this.#onResult = onResult;
  }

  get isStale() {
    return performance.now() - this.#respondedAt > STALE_AFTER_MS;
  }

  /** Sends the request now. The response to an earlier one is ignored. */
  async refresh() {
    this.#abortRequest();
    if (document.hidden) return;
    this.#respondedAt ??= performance.now();
    const { signal } = (this.#controller = new AbortController());
    const result = await this.#fetchData({ signal }).then((data) => ({ data }), (error) => ({ error }));
    if (signal.aborted) return;
    this.#timer = setTimeout(() => this.refresh(), INTERVAL_MS);
    if (result.error && !(result.error instanceof ApiError)) throw result.error;
    if (!result.error?.isUnreachable) {
      this.#respondedAt = performance.now();
      this.updatedAt = Date.now();
    }
    this.#onResult(result);
  }

  stop() {
    this.#abortRequest();
    this.#respondedAt = this.updatedAt = undefined;
  }

  #abortRequest() {
    clearTimeout(this.#timer);
    this.#controller?.abort();
  }
}
