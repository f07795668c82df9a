/** The one view, shown in the sidebar and in the ipywidget. It knows nothing of JupyterLab. */

import { render } from "preact";
import { ClusterGauge } from "./cluster";
import { GpuGauge, RamGauge } from "./gauges";
import { Cells, Findings, Notebooks, Variables } from "./lists";
import type { Cell } from "./protocol";
import { readGpus, readHost } from "./readings";
import { Status } from "./status";
import type { Store } from "./store";
import { Timeline } from "./timeline";

/** What the surrounding application can do for the view. */
export interface Actions {
  record?: () => Promise<void>;
  reveal?: (cell: Cell) => void;
  open?: (path: string) => void;
}

/** The recorder keeps these up to date, so a cell's older word on them is left out. */
const PASSING = ["near-limit", "swapping", "shared-memory-full"];

function Page({ store, actions }: { store: Store; actions: Actions }) {
  const { answer, kernel } = store;
  const journal = store.recording ? store.journal : null;
  const host = readHost(store);
  const cluster = journal?.state.cluster?.cluster;
  const warnings = journal?.state.warnings?.items ?? [];
  const earlier = (journal?.state.findings?.items ?? []).filter(
    ({ code }) => !PASSING.includes(code),
  );
  const findings = [...store.obituary, ...warnings, ...earlier];
  return (
    <div class="mm-view">
      <header>
        <h2 class="mm-name">{kernel?.path?.split("/").at(-1) ?? "Memory"}</h2>
        <Status store={store} record={actions.record} />
      </header>
      <div class="mm-sections">
        <div>
          <Findings findings={findings} />
          {(host.limit || host.resident !== null) && (
            <RamGauge host={host} swapTotal={answer?.swap_total_bytes ?? null} />
          )}
          {readGpus(store).map((gpu) => (
            <GpuGauge key={gpu.key} gpu={gpu} />
          ))}
          {cluster && <ClusterGauge cluster={cluster} />}
        </div>
        <div>
          {journal && <Timeline key={store.kernelId} journal={journal} reveal={actions.reveal} />}
          <Cells cells={journal?.cells ?? []} reveal={actions.reveal} />
          <Variables variables={journal?.state.variables?.items ?? []} />
          {answer && <Notebooks answer={answer} active={store.kernelId} open={actions.open} />}
        </div>
      </div>
    </div>
  );
}

export class View {
  private stop: (() => void) | null = null;

  constructor(
    private readonly host: HTMLElement,
    private readonly store: Store,
    private readonly actions: Actions = {},
  ) {}

  /** A view that is not visible draws nothing and keeps no timer. */
  setVisible(visible: boolean): void {
    this.stop?.();
    this.stop = null;
    if (!visible) return;
    const unsubscribe = this.store.subscribe(this.draw);
    const ageing = window.setInterval(this.draw, 1000);
    this.stop = () => {
      unsubscribe();
      window.clearInterval(ageing);
    };
    this.draw();
  }

  readonly draw = (): void => {
    if (this.stop) render(<Page store={this.store} actions={this.actions} />, this.host);
  };

  dispose(): void {
    this.setVisible(false);
    render(null, this.host);
  }
}
