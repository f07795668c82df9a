/** One cell's badge, and the details that it opens. */

import { useRef } from "preact/hooks";
import { FindingList } from "./findings";
import { formatChange, formatDuration, formatSize, MIB, movement } from "./format";
import type { Cell, Crash, Finding, Holder, Journal, Usage } from "./protocol";

const NO_CHANGE = "±0 MiB";
const NOTABLE_BYTES = 32 * MIB;
const LARGE_BYTES = 128 * MIB;

/** All that a badge shows. `cell` is missing where the run was an earlier kernel's. */
export interface Marks {
  cell?: Cell;
  /** While it runs: the figures so far. */
  live?: Usage;
  strength: "faint" | "plain" | "strong";
  findings: Finding[];
  hints: Finding[];
  variables: Holder[];
  crash?: Crash;
}

/** Returns a running cell's figures, from the samples since it began. */
export function usageSoFar({ began = 0, before_bytes: before }: Cell, journal: Journal): Usage {
  const points = (journal.curves.host ?? []).filter(([time]) => time > began);
  const now = points.at(-1)?.[1] ?? before;
  if (!before || !now) return { delta_bytes: null, rise_bytes: null, peak_exact: false };
  const peak = points.reduce((most, [, size]) => Math.max(most, size), before);
  const sizes = { after_bytes: now, peak_bytes: peak };
  return { ...sizes, delta_bytes: now - before, rise_bytes: peak - before, peak_exact: false };
}

/** Picks a badge's colour. Strong is a tenth of the limit, or large and half the largest cell. */
export function strengthOf(size: number, largest: number, limit = Infinity): Marks["strength"] {
  if (size < NOTABLE_BYTES) return "faint";
  return size >= limit / 10 || size >= Math.max(LARGE_BYTES, largest / 2) ? "strong" : "plain";
}

function withPeak({ delta_bytes, rise_bytes, peak_exact }: Usage): string {
  const peak =
    formatChange(rise_bytes) && `peak ${peak_exact ? "" : "~"}${formatChange(rise_bytes)}`;
  return [formatChange(delta_bytes) || (peak && NO_CHANGE), peak].filter(Boolean).join(", ");
}

function figures(host: Usage | undefined, gpu: Usage | null | undefined): string {
  const ram = host?.delta_bytes === null ? "RAM unknown" : host && withPeak(host);
  const parts = [ram, gpu && movement(gpu) >= MIB && `GPU ${withPeak(gpu)}`];
  return parts.filter(Boolean).join(" · ") || NO_CHANGE;
}

function UsageLine({ name, usage, running }: { name: string; usage: Usage; running?: boolean }) {
  const { delta_bytes: delta, after_bytes: after, peak_bytes: peak, peak_exact } = usage;
  const change = delta === null ? "unknown" : formatChange(delta) || "changed by under 1 MiB";
  return (
    <p>
      <b>{name}</b> {change}.
      {after ? ` Total ${running ? "now" : "after the cell"}: ${formatSize(after)}.` : ""}
      {peak ? ` Highest total: ${formatSize(peak)}${peak_exact ? "" : " or more"}.` : ""}
    </p>
  );
}

function Details({ marks }: { marks: Marks }) {
  const { cell, live, findings, hints, variables, crash } = marks;
  const host = live ?? cell?.host;
  const seconds = (cell?.ended ?? 0) - (cell?.began ?? 0);
  return (
    <div class="mm-details" role="region" aria-label="Memory of this cell">
      {host && <UsageLine name="RAM" usage={host} running={Boolean(live)} />}
      {cell?.gpu && movement(cell.gpu) >= MIB && <UsageLine name="GPU" usage={cell.gpu} />}
      {cell && (
        <p class="mm-faint">
          The cell{" "}
          {live
            ? `is running${cell.line ? ` line ${cell.line}` : ""}.`
            : `ran for ${seconds < 1 ? "under 1 s" : formatDuration(seconds)}.`}
        </p>
      )}
      {variables.map(({ name, device, bytes }) => (
        <p key={name + device}>
          <code>{name}</code> holds {formatSize(bytes)}
          {device === "cpu" ? "" : ` on ${device}`}.
        </p>
      ))}
      {crash && <p>The kernel died in this cell. The report is below.</p>}
      <FindingList findings={findings} hints={hints} />
    </div>
  );
}

export function Badge(props: { marks: Marks; open: boolean; toggle: () => void }) {
  const { marks, open, toggle } = props;
  const { cell, live, strength, findings, hints, crash } = marks;
  const host = live ?? cell?.host;
  const button = useRef<HTMLButtonElement>(null);
  // Findings with one cause share their advice, and count as one.
  const count = new Set(findings.map(({ advice }) => advice)).size;
  return (
    <div
      onKeyDown={(event) => {
        if (event.key !== "Escape" || !open) return;
        toggle();
        button.current?.focus();
      }}
    >
      <button
        ref={button}
        class="memmagic-badge"
        title="The memory that this cell kept, and the most that it needed while it ran (peak). Click for details."
        aria-expanded={open}
        data-delta-bytes={host?.delta_bytes ?? undefined}
        data-strength={strength}
        data-state={live ? "running" : cell ? "ended" : "died"}
        onClick={toggle}
      >
        {crash && (
          <span class="mm-mark" data-mark="died">
            ✕ kernel died
          </span>
        )}
        {count > 0 && (
          <span class="mm-mark" data-mark="finding">
            ! {count === 1 ? "1 finding" : `${count} findings`}
          </span>
        )}
        {hints.length > 0 && (
          <span class="mm-mark" data-mark="hint">
            ? worth tracing
          </span>
        )}
        {cell && (
          <span class="mm-sizes">
            {live && <span class="mm-dot" role="img" aria-label="running" />}
            {figures(host, cell.gpu)}
          </span>
        )}
      </button>
      {open && <Details marks={marks} />}
    </div>
  );
}
