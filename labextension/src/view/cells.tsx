/** The cells that have run, the latest or the largest first. */

import { useState } from "preact/hooks";
import { useScope } from "./actions";
import { formatChange, formatPeak, formatUsage, MIB, movement } from "./format";
import type { Cell } from "./protocol";

const SHOWN = 8;

/** The most that a cell needed above its start, in RAM or on a GPU. */
function riseOf({ host, gpu }: Cell): number {
  return Math.max(...[host, gpu].flatMap((one) => [one?.rise_bytes ?? 0, one?.delta_bytes ?? 0]));
}

/** Returns the cells that needed 1 MiB or more, the largest first. Only a cell's last run counts. */
export function largestCells(cells: Cell[]): Cell[] {
  const last = new Map(cells.map((cell) => [cell.cell_id ?? cell.id, cell]));
  return [...last.values()]
    .filter((cell) => riseOf(cell) >= MIB)
    .sort((a, b) => riseOf(b) - riseOf(a));
}

function note({ host, gpu, status }: Cell): string {
  return [
    status === "error" ? "failed" : status === "interrupted" && status,
    host && formatPeak(host),
    gpu && movement(gpu) >= MIB && `GPU ${formatUsage(gpu)}`,
  ]
    .flatMap((part) => (part ? [part.replaceAll(" ", "\u00a0")] : []))
    .join(" · ");
}

export function Cells({ cells }: { cells: Cell[] }) {
  const { reveal } = useScope().actions;
  const [bySize, setBySize] = useState(false);
  const finished = cells.filter((cell) => cell.ended !== undefined);
  const shown = (bySize ? largestCells(finished) : finished.reverse()).slice(0, SHOWN);
  const Row = reveal ? "button" : "div";
  return finished.length ? (
    <section aria-label={bySize ? "Largest cells" : "Recent cells"}>
      <h3>
        Cells
        <span class="mm-spans mm-end">
          <button aria-pressed={!bySize} onClick={() => setBySize(false)}>
            Recent
          </button>
          <button aria-pressed={bySize} onClick={() => setBySize(true)}>
            Largest
          </button>
        </span>
      </h3>
      {!shown.length && <p class="mm-faint">Every cell so far took less than 1 MiB.</p>}
      <ul>
        {shown.map((cell) => (
          <li key={cell.id}>
            <Row class="mm-row" title={cell.title} onClick={reveal && (() => reveal(cell))}>
              <span class="mm-name">
                <span class="mm-faint">[{cell.execution_count ?? " "}]</span>{" "}
                <code>{cell.title}</code>
              </span>
              <span class="mm-figure">{formatChange(cell.host?.delta_bytes ?? null)}</span>
              {note(cell) && <span class="mm-note mm-faint">{note(cell)}</span>}
            </Row>
          </li>
        ))}
      </ul>
    </section>
  ) : null;
}
