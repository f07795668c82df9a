/** Keeps a store up to date from the server's endpoint. */

import type { Answer } from "./protocol";
import type { Store } from "./store";

/** Fetches a path below `<base_url>memmagic/`. */
export type Fetcher = (path: string, init: RequestInit) => Promise<Response>;

const BUSY_MS = 200;
const IDLE_MS = 300;
const BACKGROUND_MS = 3000;
/** The journal lags a little behind the kernel's own messages. */
const HURRY_MS = 1500;
const TIMEOUT_MS = 10_000;

export class Poller {
  /** Whether the last request was answered; null before the first. */
  reachable: boolean | null = null;
  private pace: "watched" | "background" | "off" = "off";
  private timer: number | undefined;
  private request: AbortController | null = null;
  private hurriedAt = -Infinity;
  private isResting = false;

  constructor(
    private readonly store: Store,
    private readonly fetcher: Fetcher,
    private readonly accept: (answer: Answer) => void = (answer) => store.receive(answer),
    private readonly reject: (problem: string) => void = (problem) => store.fail(problem),
  ) {}

  setPace(pace: Poller["pace"]): void {
    if (pace === this.pace) return;
    this.pace = pace;
    this.refresh();
  }

  /** Something has happened in the kernel: poll often for a moment, whatever the pace. */
  hurry(): void {
    this.hurriedAt = performance.now();
    if (this.isResting) this.refresh();
  }

  refresh(): void {
    window.clearTimeout(this.timer);
    this.request?.abort();
    this.request = null;
    this.isResting = false;
    if (this.pace !== "off") void this.poll();
  }

  private async poll(): Promise<void> {
    const request = (this.request = new AbortController());
    this.isResting = false;
    if (!document.hidden) {
      const deadline = window.setTimeout(() => request.abort(), TIMEOUT_MS);
      const outcome = await this.ask(request.signal);
      window.clearTimeout(deadline);
      if (this.request !== request) return;
      this.reachable = typeof outcome !== "string";
      if (typeof outcome === "string") this.reject(outcome);
      else this.accept(outcome);
    }
    if (this.request !== request) return;
    const { running } = this.store;
    const wanted =
      this.pace === "watched" || running !== null || performance.now() - this.hurriedAt < HURRY_MS;
    this.isResting = !wanted || this.reachable === false;
    const pause = this.isResting ? BACKGROUND_MS : running ? BUSY_MS : IDLE_MS;
    this.timer = window.setTimeout(() => void this.poll(), pause);
  }

  private async ask(signal: AbortSignal): Promise<Answer | string> {
    const { kernelId, cursor } = this.store;
    const query = "?no_track_activity=1";
    try {
      let response: Response | null = null;
      if (kernelId) {
        const since = cursor ? `&cursor=${cursor}` : "";
        response = await this.fetcher(`kernels/${kernelId}${query}${since}`, { signal });
      }
      const kernelIsGone = response?.status === 404;
      if (!response || kernelIsGone) response = await this.fetcher(`kernels${query}`, { signal });
      if (response.status === 404) {
        return "The server has not loaded jupyter_memmagic. If you have just installed it, restart Jupyter. Or run %memwatch in a cell.";
      }
      if (!response.ok)
        return `The server answered with HTTP error ${response.status}. Try reloading this page.`;
      const answer = (await response.json()) as Answer;
      return kernelIsGone ? { ...answer, journal: null } : answer;
    } catch {
      return "The server is not answering.";
    }
  }
}
