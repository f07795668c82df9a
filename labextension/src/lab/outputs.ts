/** How the outputs of `%memwatch` and `mm.MemoryWidget()` appear in a notebook. */

import { CodeCell } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { type IRenderMime, MimeModel } from "@jupyterlab/rendermime";
import { Panel, Widget } from "@lumino/widgets";
import type { WidgetElement } from "../widget";

export const MIME_TYPE = "application/vnd.jupyter-memmagic.widget+json";
export const WIDGET_TYPE = "application/vnd.jupyter.widget-view+json";

export type Bundle = IRenderMime.IMimeModel["data"];

export function placeOf(bundle: Bundle): "cell" | "sidebar" | "dock" | undefined {
  return (bundle[MIME_TYPE] as { place?: "cell" | "sidebar" | "dock" } | undefined)?.place;
}

/** Draws one MIME type of a bundle with the notebook's own renderer. Null if it has none. */
export function renderPart(panel: NotebookPanel, bundle: Bundle, type: string): Widget | null {
  const registry = panel.content.rendermime;
  if (!registry.getFactory(type)) return null;
  const renderer = registry.createRenderer(type);
  void renderer.renderModel(new MimeModel({ data: bundle, trusted: type === WIDGET_TYPE }));
  return renderer;
}

/**
 * An output with both the live widget and its "still": a static summary of the last reading.
 * The style sheet shows the widget only once it has drawn our view, so that a saved notebook
 * has the still and not "model not found".
 */
class Output extends Panel implements IRenderMime.IRenderer {
  private bundle: Bundle = {};
  private live: Widget | null = null;
  private attempts = 0;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly open: () => void,
  ) {
    super();
    this.addClass("mm-output");
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    // A newer still of the same widget leaves the live one as it is.
    const idOf = (bundle: Bundle) =>
      (bundle[WIDGET_TYPE] as { model_id?: string } | undefined)?.model_id;
    const kept = idOf(model.data) === idOf(this.bundle) ? this.live : null;
    [...this.widgets].forEach((widget) => widget !== kept && widget.dispose());
    this.bundle = model.data;
    const still = renderPart(this.panel, model.data, "text/html");
    still?.addClass("mm-still");
    if (still) this.addWidget(still);
    if (kept) return Promise.resolve();
    if (placeOf(model.data) === "cell") {
      this.attempts = 0;
      this.renderLive();
      // After a page reload the widget manager is ready only once the kernel has answered it.
      this.panel.sessionContext.ready.then(
        () => window.setTimeout(this.retry, 1000),
        () => undefined,
      );
    } else {
      this.addWidget(this.createOpener());
    }
    return Promise.resolve();
  }

  private readonly retry = (): void => {
    if (this.isDisposed || this.node.querySelector(".mm-view") || this.attempts >= 3) return;
    if (this.panel.sessionContext.session?.kernel?.status === "idle") this.renderLive();
    window.setTimeout(this.retry, 3000);
  };

  private renderLive(): void {
    this.attempts += 1;
    this.live?.dispose();
    this.live = renderPart(this.panel, this.bundle, WIDGET_TYPE);
    this.live?.addClass("mm-live");
    if (this.live) this.addWidget(this.live);
  }

  private createOpener(): Widget {
    const opener = new Widget({ node: document.createElement("button") });
    opener.addClass("mm-opener");
    opener.node.textContent = "Show the live view in the memory sidebar";
    opener.node.addEventListener("click", this.open);
    return opener;
  }
}

/** Gives each output that shows our widget, inside a box too, the present figures as its still. */
function renewStills(panel: NotebookPanel): void {
  for (const cell of panel.content.widgets) {
    if (!(cell instanceof CodeCell)) continue;
    cell.outputArea.widgets.forEach((view, index) => {
      const output = cell.model.outputs.get(index);
      const still = view.node.querySelector<WidgetElement>(".mm-widget")?.still?.();
      if (!still || !output?.data[WIDGET_TYPE] || output.data["text/html"] === still["text/html"])
        return;
      const data = { ...output.data, ...still, [MIME_TYPE]: { place: "cell" } };
      output.setData({ data });
    });
  }
}

/** Has this notebook draw our outputs, and renew their stills whenever it is saved. */
export function addRenderer(panel: NotebookPanel, open: () => void): void {
  // Not safe: an untrusted notebook must not start a widget, and gets the plain HTML.
  const factory = {
    safe: false,
    mimeTypes: [MIME_TYPE],
    createRenderer: () => new Output(panel, open),
  };
  panel.content.rendermime.addFactory(factory, -20);
  panel.context.saveState.connect((_, state) => {
    if (state === "started" && !panel.isDisposed) renewStills(panel);
  });
}
