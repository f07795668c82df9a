/** Acts on `%memwatch` as it runs: opens the sidebar, and docks the widget where that is needed. */

import type { NotebookPanel } from "@jupyterlab/notebook";
import { KernelMessage } from "@jupyterlab/services";
import type { Widget } from "@lumino/widgets";
import type { Fetcher } from "../view/poller";
import type { Answer } from "../view/protocol";
import { kernelOf } from "./kernels";
import { type Bundle, placeOf, renderPart, WIDGET_TYPE } from "./outputs";

export class Watch {
  /** The widget that stands in for our view while this notebook is active. */
  docked: Widget | null = null;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly fetcher: Fetcher,
    private readonly changed: (open: boolean) => void,
  ) {
    const context = panel.sessionContext;
    context.iopubMessage.connect((_, message) => {
      if (KernelMessage.isDisplayDataMsg(message)) void this.onDisplay(message.content.data);
    });
    context.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) this.dock(null);
    });
    context.kernelChanged.connect(() => this.dock(null));
    panel.disposed.connect(() => this.dock(null));
  }

  private async onDisplay(bundle: Bundle): Promise<void> {
    const place = placeOf(bundle);
    if (place !== "sidebar" && place !== "dock") return;
    const served = place === "sidebar" && (await this.isServed());
    if (served) this.closeWidget(bundle);
    this.dock(served ? null : renderPart(this.panel, bundle, WIDGET_TYPE));
    this.changed(true);
  }

  private dock(widget: Widget | null): void {
    const earlier = this.docked;
    this.docked = widget;
    this.changed(false);
    earlier?.dispose();
  }

  /** Whether the server can see this kernel: not if it is remote, or the extension is off. */
  private async isServed(): Promise<boolean> {
    try {
      const response = await this.fetcher("kernels?no_track_activity=1", {
        signal: AbortSignal.timeout(5000),
      });
      const { kernels } = (await response.json()) as Answer;
      return kernels?.some(({ id, pid }) => pid && id === kernelOf(this.panel)?.id) ?? false;
    } catch {
      return false;
    }
  }

  /** Tells the kernel that nobody will look at its widget, so that it stops pushing. */
  private closeWidget(bundle: Bundle): void {
    const kernel = kernelOf(this.panel);
    const { model_id } = bundle[WIDGET_TYPE] as { model_id: string };
    kernel?.sendShellMessage(
      KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
        msgType: "comm_msg",
        channel: "shell",
        session: kernel.clientId,
        content: { comm_id: model_id, data: { method: "custom", content: { type: "unused" } } },
      }),
    );
  }
}
