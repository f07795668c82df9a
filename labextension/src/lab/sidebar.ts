/** The panel in the right sidebar: our view, or a kernel's own widget docked in its place. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { LabIcon } from "@jupyterlab/ui-components";
import type { Message } from "@lumino/messaging";
import { Panel, Widget } from "@lumino/widgets";
import type { Scope } from "../view/actions";
import { View } from "../view/view";

export const memoryIcon = new LabIcon({
  name: "jupyter-memmagic:memory",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M2 5h20v12h-2v3h-2v-3h-2v3h-2v-3
    h-4v3H8v-3H6v3H4v-3H2zm2 2v8h16V7zm2 4h3v3H6zm4.500-1.500h3V14h-3zM15 8h3v6h-3z"/></svg>`,
});

export class Sidebar extends Panel {
  private readonly own = new Widget();
  readonly view: View;
  private docked: Widget | null = null;

  constructor(
    { store, actions }: Scope,
    private readonly onVisibility: () => void,
  ) {
    super();
    this.id = "memmagic-sidebar";
    this.title.icon = memoryIcon;
    this.title.caption = "Memory";
    this.node.setAttribute("role", "region");
    this.node.setAttribute("aria-label", "Memory");
    this.node.tabIndex = -1;
    this.view = new View(this.own.node, store, actions);
    this.addWidget(this.own);
  }

  get isDrawing(): boolean {
    return this.isVisible && !this.docked;
  }

  /** Shows a kernel's widget, or with null our own view. The caller owns the widget. */
  dock(widget: Widget | null): void {
    if (widget === this.docked) return;
    if (this.docked && !this.docked.isDisposed) this.docked.hide();
    this.docked = widget;
    if (widget && widget.parent !== this) this.addWidget(widget);
    widget?.show();
    this.own.setHidden(widget !== null);
    this.updateVisibility();
  }

  processMessage(message: Message): void {
    super.processMessage(message);
    if (["after-show", "after-hide", "after-attach"].includes(message.type)) {
      this.updateVisibility();
    } else if (message.type === "resize") {
      this.view.draw();
    } else if (message.type === "activate-request") {
      this.node.focus();
    }
  }

  private updateVisibility(): void {
    this.view.setVisible(this.isDrawing);
    this.onVisibility();
  }
}

/** Opens the sidebar again after a reload in Notebook 7, which restores no side panel itself. */
export function restoreInNotebook7(app: JupyterFrontEnd, sidebar: Sidebar, open: () => void): void {
  if (app.name !== "Jupyter Notebook") return;
  const key = "jupyter-memmagic:sidebar";
  void app.restored.then(() => {
    if (sessionStorage.getItem(key) === "true") open();
    window.addEventListener("pagehide", () => sessionStorage.setItem(key, `${sidebar.isVisible}`));
  });
}
