/** The active kernel's memory in the status bar. */

import { Widget } from "@lumino/widgets";
import { formatSize } from "../view/format";
import { readGpus, readHost } from "../view/readings";
import type { Store } from "../view/store";

const CRASHED = "Crash report";

function statusText(store: Store): string {
  const { resident, limit } = readHost(store);
  if (resident === null || store.problem) return store.crash ? CRASHED : "";
  const gpu = readGpus(store).reduce((sum, { ours }) => sum + (ours ?? 0), 0);
  const ram = `RAM ${formatSize(resident)}${limit ? ` of ${formatSize(limit.bytes)}` : ""}`;
  return [ram, gpu && `GPU ${formatSize(gpu)}`, store.crash && CRASHED].filter(Boolean).join(" · ");
}

export class StatusItem extends Widget {
  private readonly button = document.createElement("button");
  private unsubscribe = () => {};

  constructor(open: () => void) {
    super();
    this.button.className = "mm-status-item";
    this.button.title = "Show the memory sidebar";
    this.button.addEventListener("click", open);
    this.node.append(this.button);
  }

  follow(store: Store): void {
    const update = () => {
      const text = statusText(store);
      if (text !== this.button.textContent) this.button.textContent = text;
      this.button.hidden = !text;
    };
    this.unsubscribe();
    this.unsubscribe = store.subscribe(update);
    update();
  }
}
