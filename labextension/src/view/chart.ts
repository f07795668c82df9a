/** One uPlot chart of memory over time, with each cell's span shaded. */

import uPlot from "uplot";
import { formatSize } from "./format";
import type { Cell, Point } from "./protocol";

export type Range = [number, number];

export interface Line {
  label: string;
  colour: string;
  dashed?: boolean;
  points: Point[];
}

export interface ChartContent {
  lines: Line[];
  cells: Cell[];
  range: Range;
}

export interface ChartEvents {
  zoom(range: Range | null): void;
  pick(time: number, slack: number): void;
  reveal(cell: Cell): void;
}

const HEIGHT = 124;
const Y_AXIS_WIDTH = 48;
/** A time closer to the right edge than this would be cut off. */
const HALF_A_LABEL = 22;
const FONT = "10px system-ui, sans-serif";
/** Reads on light and dark alike, as do the lines' colours. */
const GREY = "#858b93";
const FAINT = "rgba(133, 139, 147, 0.16)";
const BINARY_STEPS = Array.from({ length: 30 }, (_, power) => 2 ** (power + 18));

/** Puts the lines on one ascending time axis. Points can share a time, and clocks can step back. */
export function alignLines(lines: Line[]): uPlot.AlignedData {
  const tables = lines.map(({ points }): uPlot.AlignedData => {
    const byTime = new Map<number, number>();
    points.forEach(([time, size]) => byTime.set(time, Math.max(size, byTime.get(time) ?? 0)));
    const times = [...byTime.keys()].sort((a, b) => a - b);
    return [times, times.map((time) => byTime.get(time))];
  });
  return uPlot.join(tables);
}

interface Label {
  text: string;
  left: number;
  width: number;
  cell: Cell;
}

/** Drops labels that overlap. The running cell's stays, or else that of the cell that rose most. */
export function withRoom(labels: Label[]): Label[] {
  const rank = ({ cell }: Label) =>
    cell.ended ? Math.max(cell.host?.rise_bytes ?? 0, cell.gpu?.rise_bytes ?? 0) : Number.MAX_VALUE;
  const kept: Label[] = [];
  for (const label of [...labels].sort((a, b) => rank(b) - rank(a))) {
    const isApart = (other: Label) =>
      label.left >= other.left + other.width || other.left >= label.left + label.width;
    if (kept.every(isApart)) kept.push(label);
  }
  return kept;
}

function clockLabels(plot: uPlot, times: number[], _axis: number, _space: number, step: number) {
  const second = step < 60 ? "2-digit" : undefined;
  const style = { hour: "2-digit", minute: "2-digit", second, hourCycle: "h23" } as const;
  const { min = 0, max = 0 } = plot.scales.x ?? {};
  const pixelsASecond = (plot.width - Y_AXIS_WIDTH) / (max - min);
  return times.map((time) =>
    (max - time) * pixelsASecond < HALF_A_LABEL
      ? null
      : new Date(time * 1000).toLocaleTimeString([], style),
  );
}

export class Chart {
  private plot: uPlot | null = null;
  private content: ChartContent | null = null;
  private selecting = false;
  private labels: Label[] = [];

  constructor(
    private readonly host: HTMLElement,
    private readonly events: ChartEvents,
  ) {}

  show(content: ChartContent): void {
    const labels = (shown: ChartContent | null) => shown?.lines.map((line) => line.label).join();
    if (labels(content) !== labels(this.content)) this.dispose();
    this.content = content;
    const width = this.host.clientWidth;
    if (!width || this.selecting) return;
    const plot = (this.plot ??= this.create(content.lines, width));
    plot.batch(() => {
      if (plot.width !== width) plot.setSize({ width, height: HEIGHT });
      plot.setData(alignLines(content.lines), false);
      plot.setScale("x", { min: content.range[0], max: content.range[1] });
    });
  }

  dispose(): void {
    this.plot?.destroy();
    this.plot = null;
  }

  private create(lines: Line[], width: number): uPlot {
    const axis = { stroke: GREY, font: FONT, ticks: { show: false }, gap: 3 };
    const plot = new uPlot(
      {
        width,
        height: HEIGHT,
        padding: [14, 4, 0, 0],
        legend: { show: false },
        cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 5 } },
        scales: { y: { range: (_, _low, high) => [0, (high || 2 ** 20) * 1.1] } },
        axes: [
          {
            ...axis,
            size: 18,
            space: 70,
            grid: { show: false },
            values: clockLabels,
            incrs: [
              1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400, 604800,
            ],
          },
          {
            ...axis,
            size: Y_AXIS_WIDTH,
            space: 24,
            incrs: BINARY_STEPS,
            grid: { stroke: FAINT, width: 1 },
            values: (_, sizes) => sizes.map((size) => (size ? formatSize(size) : "0")),
          },
        ],
        series: [
          {},
          ...lines.map(({ colour, dashed }, position) => ({
            stroke: colour,
            fill: position === 0 ? `${colour}24` : undefined,
            dash: dashed ? [4, 3] : undefined,
            width: 1.5,
            spanGaps: true,
            points: { show: false },
          })),
        ],
        hooks: {
          drawClear: [(u) => this.shadeCells(u)],
          setSelect: [(u) => this.zoomToSelection(u)],
        },
      },
      alignLines(lines),
      this.host,
    );
    this.listen(plot);
    return plot;
  }

  private listen(plot: uPlot): void {
    let pressedAt = 0;
    plot.over.addEventListener("mousedown", (event) => {
      pressedAt = event.clientX;
      this.selecting = true;
      window.addEventListener("mouseup", () => (this.selecting = false), { once: true });
    });
    plot.over.addEventListener("click", (event) => {
      if (Math.abs(event.clientX - pressedAt) >= 5) return;
      const x = event.clientX - plot.over.getBoundingClientRect().left;
      const time = plot.posToVal(x, "x");
      this.events.pick(time, plot.posToVal(x + 6, "x") - time);
    });
    plot.over.addEventListener("dblclick", () => this.events.zoom(null));
    plot.root.addEventListener("mousemove", (event) => {
      plot.root.style.cursor = this.labelAt(plot, event) ? "pointer" : "";
    });
    plot.root.addEventListener("click", (event) => {
      const label = this.labelAt(plot, event);
      if (label) this.events.reveal(label.cell);
    });
  }

  /** Returns the label under the pointer. Labels are above the plot, where uPlot does not listen. */
  private labelAt(plot: uPlot, { clientX, clientY }: MouseEvent): Label | undefined {
    if (clientY >= plot.over.getBoundingClientRect().top) return undefined;
    const x = (clientX - plot.root.getBoundingClientRect().left) * window.devicePixelRatio;
    return this.labels.find(({ left, width }) => x >= left - 2 && x <= left + width);
  }

  private zoomToSelection(plot: uPlot): void {
    const { left, width } = plot.select;
    if (width < 5) return;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.events.zoom([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
  }

  private shadeCells(plot: uPlot): void {
    const { ctx, bbox } = plot;
    const scale = window.devicePixelRatio;
    const labels: Label[] = [];
    ctx.save();
    ctx.font = FONT.replace("10", String(10 * scale));
    ctx.textAlign = "left";
    ctx.textBaseline = "bottom";
    for (const cell of this.content?.cells ?? []) {
      const edge = bbox.left + bbox.width;
      const from = Math.max(bbox.left, plot.valToPos(cell.began ?? 0, "x", true));
      const to = cell.ended ? Math.min(edge, plot.valToPos(cell.ended, "x", true)) : edge;
      if (!(to >= from)) continue;
      ctx.fillStyle = FAINT;
      ctx.fillRect(from, bbox.top, Math.max(2 * scale, to - from - scale), bbox.height);
      const text = `[${cell.execution_count ?? " "}]`;
      const width = ctx.measureText(text).width + 2 * scale;
      const left = Math.min((from + to - width) / 2, edge - width) + scale;
      labels.push({ text, left, width, cell });
    }
    ctx.fillStyle = GREY;
    this.labels = withRoom(labels);
    for (const { text, left } of this.labels) ctx.fillText(text, left, bbox.top - 2 * scale);
    ctx.restore();
  }
}
