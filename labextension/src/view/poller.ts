/** Keeps a store up to date from the server's endpoint. */

import type { Answer } from "./protocol";
import type { Store } from "./store";

/** Fetches a path below `<base_url>memmagic/`. */
export type Fetcher = (path: string, signal: AbortSignal) => Promise<Response>;

const BUSY_MS = 200;
const IDLE_MS = 300;
const BACKGROUND_MS = 3000;
const TIMEOUT_MS = 10_000;

export class Poller {
  /** Whether the last request was answered; null before the first. */
  reachable: boolean | null = null;
  private pace: "watched" | "background" | "off" = "off";
  private timer: number | undefined;
  private request: AbortController | null = null;

  constructor(
    private readonly store: Store,
    private readonly fetcher: Fetcher,
    private readonly accept: (answer: Answer) => void = (answer) => store.receive(answer),
    private readonly reject: (problem: string) => void = (problem) => store.fail(problem),
  ) {}

  setPace(pace: Poller["pace"]): void {
    this.pace = pace;
    this.refresh();
  }

  refresh(): void {
    window.clearTimeout(this.timer);
    this.request?.abort();
    this.request = null;
    if (this.pace !== "off") void this.poll();
  }

  private async poll(): Promise<void> {
    const request = (this.request = new AbortController());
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
    const watched = this.pace === "watched" && this.reachable !== false;
    const pause = !watched ? BACKGROUND_MS : this.store.running ? BUSY_MS : IDLE_MS;
    this.timer = window.setTimeout(() => void this.poll(), pause);
  }

  private async ask(signal: AbortSignal): Promise<Answer | string> {
    const { kernelId, cursor } = this.store;
    const query = "?no_track_activity=1";
    try {
      let response: Response | null = null;
      if (kernelId && this.pace === "watched") {
        const since = cursor ? `&cursor=${cursor}` : "";
        response = await this.fetcher(`kernels/${kernelId}${query}${since}`, signal);
      }
      const kernelIsGone = response?.status === 404;
      if (!response || kernelIsGone) response = await this.fetcher(`kernels${query}`, signal);
      if (response.status === 404) {
        return "The server extension is off. %memwatch --widget works without it.";
      }
      if (!response.ok) return `The server refused to answer (HTTP ${response.status}).`;
      const answer = (await response.json()) as Answer;
      return kernelIsGone ? { ...answer, journal: null } : answer;
    } catch {
      return "The server is not answering.";
    }
  }
}
