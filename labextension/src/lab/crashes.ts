/** Puts the report of a kernel's death under the cell that was running. */

import type { ICodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { Fetcher } from "../view/poller";
import type { Finding } from "../view/protocol";
import { findCell, kernelOf } from "./kernels";

interface Crash {
  cell_id: string | null;
  execution_count: number | null;
  died_at: number;
  age_s: number;
  findings: Finding[];
  report: Record<string, string>;
}

/** The server notices a death within seconds, so an older crash is an earlier one. */
const FRESH_S = 30;

export function reportCrashes(
  panel: NotebookPanel,
  fetcher: Fetcher,
  tell: (findings: Finding[]) => void,
): void {
  let reported = 0;
  const report = async (kernelId: string) => {
    const response = await fetcher(
      `crashes/${kernelId}?no_track_activity=1`,
      AbortSignal.timeout(FRESH_S * 1000),
    );
    const { crash } = (await response.json()) as { crash?: Crash | null };
    if (!crash || crash.age_s > FRESH_S || crash.died_at === reported || panel.isDisposed) return;
    reported = crash.died_at;
    tell(crash.findings);
    const cell = crash.cell_id ? panel.content.widgets[findCell(panel, crash)]?.model : undefined;
    if (cell?.type !== "code") return;
    (cell as ICodeCellModel).outputs.add({
      output_type: "display_data",
      data: crash.report,
      metadata: {},
    });
  };
  panel.sessionContext.statusChanged.connect((_, status) => {
    const kernel = kernelOf(panel);
    // Without the server extension there is no report here, and %memcrash still has it.
    if (kernel && (status === "autorestarting" || status === "dead"))
      report(kernel.id).catch(() => undefined);
  });
}
