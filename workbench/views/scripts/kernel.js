// Requests to the kernel. Board.answer, in widgets/board.py, is the other end.

const POLL_MS = { first: 150, most: 1000 };
const PATIENCE_MS = 2000;

/**
 * Sends actions, and polls for as long as the kernel has work in hand. Polling is what brings
 * updates on Colab, which drops those that come from a background thread.
 */
export class Kernel {
  #model;
  #describe;
  #onWaiting;
  /** The functions that take the answers to come, by the request's id. */
  #unanswered = new Map();
  #pollTimer;
  #patienceTimer;
  #pollMs = POLL_MS.first;

  /** `describe` gives what each request says of the view. `onWaiting` is told of long silences. */
  constructor(model, describe, onWaiting) {
    this.#model = model;
    this.#describe = describe;
    this.#onWaiting = onWaiting;
    model.on("msg:custom", this.#receive);
  }

  /** Asks for an action. It resolves to the answer, by when the action's changes have come. */
  act(request) {
    this.#patienceTimer ??= setTimeout(() => this.#onWaiting(true), PATIENCE_MS);
    this.#pollMs = POLL_MS.first;
    return this.#send(request);
  }

  poll() {
    this.#pollMs = POLL_MS.first;
    this.#send({});
  }

  /** Polls soon, unless a request is under way or a poll is due anyway. */
  keepPolling() {
    if (this.#unanswered.size || this.#pollTimer) return;
    this.#pollTimer = setTimeout(() => this.#send({}), this.#pollMs);
    this.#pollMs = Math.min(1.5 * this.#pollMs, POLL_MS.most);
  }

  close() {
    this.#model.off("msg:custom", this.#receive);
    this.#unanswered.clear();
    clearTimeout(this.#pollTimer);
    clearTimeout(this.#patienceTimer);
  }

  #send(request) {
    clearTimeout(this.#pollTimer);
    this.#pollTimer = undefined;
    // Every view of the widget gets every answer, so ids must differ between views too.
    const id = Math.random().toString(36);
    try {
      this.#model.send({ ...request, ...this.#describe(), id });
    } catch {
      this.#onWaiting(true); // The kernel has been restarted or shut down.
      return Promise.resolve({});
    }
    return new Promise((resolve) => this.#unanswered.set(id, resolve));
  }

  #receive = (answer) => {
    if (!this.#unanswered.has(answer.id)) return;
    // The kernel answers in order, so any earlier request has been lost.
    for (const [id, resolve] of this.#unanswered) {
      this.#unanswered.delete(id);
      resolve(id === answer.id ? answer : {});
      if (id === answer.id) break;
    }
    clearTimeout(this.#patienceTimer);
    this.#patienceTimer = undefined;
    this.#onWaiting(false);
    if (answer.wantsPoll) this.keepPolling();
  };
}
