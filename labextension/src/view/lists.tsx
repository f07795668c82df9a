/** Findings, cells, variables and notebooks. */

import type { ComponentChildren } from "preact";
import { formatChange, formatPeak, formatSize } from "./format";
import type { Answer, Cell, Finding, Holder, Usage } from "./protocol";

const CELLS_SHOWN = 8;
const ROUGH: Record<string, string> = { sampled: "~", partial: "≥" };

interface RowProps {
  name: ComponentChildren;
  figure: ComponentChildren;
  note?: string;
  hint?: string;
  current?: boolean;
  onClick?: () => void;
}

function Row({ name, figure, note, hint, current, onClick }: RowProps) {
  const Tag = onClick ? "button" : "div";
  return (
    <li>
      <Tag class="mm-row" title={hint} aria-current={current} onClick={onClick}>
        <span class="mm-name">{name}</span>
        <span class="mm-figure">{figure}</span>
        {note && <span class="mm-note mm-faint">{note}</span>}
      </Tag>
    </li>
  );
}

function List({ title, children }: { title: string; children: ComponentChildren[] }) {
  return children.length ? (
    <section aria-label={title}>
      <h3>{title}</h3>
      <ul>{children}</ul>
    </section>
  ) : null;
}

/** Text between backquotes is code. */
export function Sentence({ text }: { text: string }) {
  return <>{text.split("`").map((piece, i) => (i % 2 ? <code key={i}>{piece}</code> : piece))}</>;
}

export function Findings({ findings }: { findings: Finding[] }) {
  return (
    <List title="Findings">
      {findings.map(({ code, summary, advice, execution_count }) => (
        <li key={code + summary} class="mm-finding" data-code={code}>
          <p>
            {execution_count ? <span class="mm-faint">[{execution_count}] </span> : null}
            <Sentence text={summary} />
          </p>
          <p class="mm-faint">
            <Sentence text={advice} />
          </p>
        </li>
      ))}
    </List>
  );
}

function cellNote({ host, gpu, status }: Cell): string {
  const onGpu = (usage: Usage) => `${formatChange(usage.delta_bytes)} ${formatPeak(usage)}`.trim();
  return [
    status === "error" ? "failed" : status === "interrupted" && status,
    host && formatPeak(host),
    gpu && onGpu(gpu) && `GPU ${onGpu(gpu)}`,
  ]
    .flatMap((part) => (part ? [part.replaceAll(" ", "\u00a0")] : []))
    .join(" · ");
}

export function Cells({ cells, reveal }: { cells: Cell[]; reveal?: (cell: Cell) => void }) {
  const finished = cells.filter((cell) => cell.ended !== undefined);
  return (
    <List title="Recent cells">
      {finished
        .slice(-CELLS_SHOWN)
        .reverse()
        .map((cell) => (
          <Row
            key={cell.id}
            name={
              <>
                <span class="mm-faint">[{cell.execution_count ?? " "}]</span>{" "}
                <code>{cell.title}</code>
              </>
            }
            hint={cell.title}
            figure={formatChange(cell.host?.delta_bytes ?? null)}
            note={cellNote(cell)}
            onClick={reveal && (() => reveal(cell))}
          />
        ))}
    </List>
  );
}

export function Variables({ variables }: { variables: Holder[] }) {
  return (
    <List title="Largest variables">
      {variables.map(({ name, type, device, bytes, accuracy }) => (
        <Row
          key={name + device}
          name={
            <>
              <code>{name}</code> <span class="mm-faint">{type}</span>
            </>
          }
          hint={`${name}: ${type}`}
          figure={
            (ROUGH[accuracy ?? ""] ?? "") +
            formatSize(bytes) +
            (device === "cpu" ? "" : ` on ${device}`)
          }
        />
      ))}
    </List>
  );
}

export function Notebooks(props: {
  answer: Answer;
  active: string | null;
  open?: (path: string) => void;
}) {
  const { answer, active, open } = props;
  const kernels = (answer.kernels ?? []).map((kernel) => ({
    ...kernel,
    ram:
      kernel.resident_bytes === null ? null : kernel.resident_bytes + (kernel.children_bytes ?? 0),
    onGpus: (answer.gpus ?? []).flatMap(({ index, kernel_bytes }) => {
      const size = kernel_bytes[kernel.id];
      return size ? [`${formatSize(size)} on GPU ${index}`] : [];
    }),
  }));
  // By name, since an order by size would move rows from under the pointer.
  kernels.sort((a, b) => (a.path ?? a.id).localeCompare(b.path ?? b.id));
  return (
    <List title="Running notebooks">
      {kernels.map(({ id, name, path, pid, ram, onGpus }) => (
        <Row
          key={id}
          name={path?.split("/").at(-1) ?? `${name} (no notebook)`}
          hint={path ?? id}
          current={id === active}
          figure={pid === null ? "remote" : formatSize(ram)}
          note={onGpus.join(" · ")}
          onClick={open && path?.endsWith(".ipynb") ? () => open(path) : undefined}
        />
      ))}
    </List>
  );
}
