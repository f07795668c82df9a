/** The active kernel's memory in the status bar. */

import { Widget } from "@lumino/widgets";
import { formatSize } from "../view/format";
import { readGpus, readHost } from "../view/readings";
import type { Store } from "../view/store";

export function statusText(store: Store): string {
  const { resident, limit } = readHost(store);
  if (resident === null || store.problem) return "";
  const gpu = readGpus(store).reduce((sum, { ours }) => sum + (ours ?? 0), 0);
  const ram = `RAM ${formatSize(resident)}${limit ? ` of ${formatSize(limit.bytes)}` : ""}`;
  return gpu ? `${ram} · GPU ${formatSize(gpu)}` : ram;
}

export function createStatusItem(store: Store, open: () => void): Widget {
  const button = document.createElement("button");
  button.className = "mm-status-item";
  button.title = "Show the memory sidebar";
  button.addEventListener("click", open);
  const item = new Widget();
  item.node.append(button);
  const update = () => {
    const text = statusText(store);
    if (text !== button.textContent) button.textContent = text;
    button.hidden = !text;
  };
  store.subscribe(update);
  update();
  return item;
}
