/** The widget's line to its kernel: requests, and whether anyone is still there. */

import type { Answer, Crash, Reply, Request } from "../view/protocol";

export interface Model {
  get(name: "_snapshot"): Answer | Record<string, never>;
  get(name: "_still"): Record<string, string>;
  get(name: "_crash"): Crash | null;
  get(name: "_kernel_id"): string | null;
  send(content: object): void;
  on(event: string, callback: (message: never) => void): void;
  off(event: string, callback: (message: never) => void): void;
}

const PATIENCE_MS = 3000;
/** ipywidgets marks a view with this where its state is a saved one. */
const DISCONNECTED = ".jupyter-widgets-disconnected";

export class KernelLine {
  private ended = false;
  private unanswered = false;
  private deadline: number | undefined;
  private readonly waiting = new Map<string, (reply: Reply) => void>();
  private readonly listeners: Record<string, (message: never) => void> = {
    "change:_snapshot": () => this.hear(),
    "change:_crash": () => this.hear(),
    "msg:custom": ({ id, reply }: { id: string; reply: Reply }) => {
      this.waiting.get(id)?.(reply);
      this.waiting.delete(id);
    },
    // ipywidgets says this at a restart, but not whether the line is now open or closed.
    comm_live_update: () => {
      this.unanswered = true;
      this.changed();
      this.look();
    },
  };

  constructor(
    private readonly model: Model,
    private readonly element: HTMLElement,
    private readonly changed: () => void,
  ) {
    Object.entries(this.listeners).forEach(([event, listener]) => model.on(event, listener));
  }

  get isOpen(): boolean {
    return !this.ended && !this.unanswered && !this.element.closest(DISCONNECTED);
  }

  ask(request: Request): Promise<Reply> {
    // Every view of the widget hears every reply.
    const id = Math.random().toString(36);
    this.model.send({ type: "action", id, request });
    return new Promise((resolve) => this.waiting.set(id, resolve));
  }

  /** Asks whether the kernel is there. Call it only while a user is, or it could never be culled. */
  check(): void {
    if (!this.isOpen || this.deadline !== undefined) return;
    this.deadline = window.setTimeout(() => {
      this.unanswered = true;
      this.changed();
    }, PATIENCE_MS);
    this.look();
  }

  end(): void {
    this.ended = true;
  }

  dispose(): void {
    window.clearTimeout(this.deadline);
    Object.entries(this.listeners).forEach(([event, listener]) => this.model.off(event, listener));
  }

  private look(): void {
    try {
      this.model.send({ type: "look" });
    } catch {
      // A closed line throws, which comes to the same as no answer.
    }
  }

  private hear(): void {
    window.clearTimeout(this.deadline);
    this.deadline = undefined;
    this.unanswered = false;
    this.changed();
  }
}
