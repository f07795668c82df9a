/** The ipywidget's front end: the endpoint where it answers, else what the kernel pushes. */

import { type Fetcher, Poller } from "../view/poller";
import type { Answer } from "../view/protocol";
import { Store } from "../view/store";
import { View } from "../view/view";

interface Model {
  get(name: "_snapshot"): Answer | Record<string, never>;
  get(name: "_kernel_id"): string | null;
  on(event: string, callback: () => void): void;
  off(event: string, callback: () => void): void;
}

/** Pages served by Jupyter Server describe it in an element. VS Code and Colab have none. */
function findServer(): Fetcher | null {
  const text = document.getElementById("jupyter-config-data")?.textContent;
  if (!text) return null;
  const { baseUrl = "/", token } = JSON.parse(text) as { baseUrl?: string; token?: string };
  const headers = token ? { Authorization: `token ${token}` } : undefined;
  return (path, signal) => fetch(`${baseUrl}memmagic/${path}`, { headers, signal });
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const store = new Store(model.get("_kernel_id"));
  const view = new View(el, store);
  let polled = false;
  let shown: unknown = null;

  const showPushed = () => {
    const snapshot = model.get("_snapshot");
    if (polled || snapshot === shown || !("protocol" in snapshot)) return;
    // A snapshot that was waiting for us may be old, and then the browser's clock must serve.
    const now = shown === null ? Math.max(snapshot.now, Date.now() / 1000) : snapshot.now;
    shown = snapshot;
    store.receive(structuredClone({ ...(snapshot as Answer), now }), true);
  };
  const fallBack = () => {
    if (polled) shown = null;
    polled = false;
    showPushed();
  };
  const showPolled = (answer: Answer) => {
    if (!answer.journal) return fallBack();
    polled = true;
    store.receive(answer);
  };

  const server = store.kernelId ? findServer() : null;
  const poller = server && new Poller(store, server, showPolled, fallBack);
  const sight = new IntersectionObserver((entries) => {
    const visible = entries.at(-1)?.isIntersecting ?? true;
    view.setVisible(visible);
    poller?.setPace(visible ? "watched" : "off");
  });
  const size = new ResizeObserver(view.draw);

  el.classList.add("mm-widget");
  model.on("change:_snapshot", showPushed);
  showPushed();
  view.setVisible(true);
  sight.observe(el);
  size.observe(el);
  return () => {
    sight.disconnect();
    size.disconnect();
    model.off("change:_snapshot", showPushed);
    poller?.setPace("off");
    view.dispose();
  };
}

export default { render };
