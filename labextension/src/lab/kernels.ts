/** The few things that we ask of a kernel or a notebook. Figures never come this way. */

import type { NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel } from "@jupyterlab/services";
import type { Cell } from "../view/protocol";

// Silent, so that it takes no execution count; and no "already loaded" message either.
const LOAD = "get_ipython().extension_manager.load_extension('jupyter_memmagic')";

export function kernelOf(panel: NotebookPanel | null): Kernel.IKernelConnection | null {
  return panel?.sessionContext.session?.kernel ?? null;
}

export async function startRecording(kernel: Kernel.IKernelConnection | null): Promise<void> {
  if (!kernel) throw new Error("This notebook has no kernel.");
  const request = { code: LOAD, silent: true, store_history: false, stop_on_error: false };
  const { content } = await kernel.requestExecute(request).done;
  if (content.status !== "error") return;
  throw new Error(
    content.ename === "ModuleNotFoundError"
      ? "jupyter_memmagic is not installed in this kernel’s environment."
      : `Recording needs an IPython kernel. It answered ${content.ename}: ${content.evalue}`,
  );
}

/** Starts recording in each Python kernel of a notebook, after a restart too. */
export function recordNewKernels(panel: NotebookPanel, wanted: () => boolean): void {
  const record = async () => {
    const kernel = kernelOf(panel);
    if (!kernel || !wanted()) return;
    const specification = await kernel.spec;
    if (specification?.language === "python") await startRecording(kernel);
  };
  // A kernel that lacks the package stays unrecorded, and the sidebar's button then says why.
  const attempt = () => void record().catch(() => undefined);
  let restarting = false;
  panel.sessionContext.kernelChanged.connect(attempt);
  panel.sessionContext.statusChanged.connect((_, status) => {
    if (status === "restarting" || status === "autorestarting") {
      restarting = true;
    } else if (restarting && status !== "unknown" && status !== "dead") {
      restarting = false;
      attempt();
    }
  });
}

export function findCell(
  panel: NotebookPanel,
  cell: Pick<Cell, "cell_id" | "execution_count">,
): number {
  const models = panel.content.widgets.map(({ model }) => model);
  return cell.cell_id
    ? models.findIndex(({ id }) => id === cell.cell_id)
    : models.findIndex((m) => "executionCount" in m && m.executionCount === cell.execution_count);
}

export function revealCell(panel: NotebookPanel, cell: Cell): void {
  const index = findCell(panel, cell);
  if (index < 0) return;
  panel.content.deselectAll();
  panel.content.activeCellIndex = index;
  void panel.content.scrollToItem(index, "center").catch(() => undefined);
}
