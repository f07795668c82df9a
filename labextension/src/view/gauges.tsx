/** RAM and each GPU as a stacked bar, with every part also named in figures. */

import type { ComponentChildren } from "preact";
import { formatSize, MIB } from "./format";
import type { Size } from "./protocol";
import type { GpuReading, HostReading } from "./readings";

interface Part {
  label: string;
  bytes: Size;
  tone: "kernel" | "children" | "tensors" | "other" | "free";
  metric: string;
}

function Bar({ parts, total }: { parts: Part[]; total: number }) {
  return (
    <div class="mm-bar" aria-hidden="true">
      {parts.map(({ tone, bytes }) =>
        bytes && tone !== "free" ? (
          <span class={`mm-tone-${tone}`} style={{ width: `${(100 * bytes) / total}%` }} />
        ) : null,
      )}
    </div>
  );
}

function Stack({ parts, total }: { parts: Part[]; total: Size }) {
  return (
    <>
      {total ? <Bar parts={parts} total={total} /> : null}
      <dl class="mm-legend">
        {parts.map(({ label, bytes, tone, metric }) => (
          <div key={metric}>
            <dt>
              <span class={`mm-swatch mm-tone-${tone}`} />
              {label}
            </dt>
            <dd data-metric={metric} data-bytes={bytes ?? undefined}>
              {formatSize(bytes)}
            </dd>
          </div>
        ))}
      </dl>
    </>
  );
}

function SmallGauge({ part, total, hint }: { part: Part; total: Size; hint: string }) {
  return (
    <div class="mm-small-gauge" title={hint}>
      <span>{part.label}</span>
      {total ? <Bar parts={[part]} total={total} /> : <span />}
      <span data-metric={part.metric} data-bytes={part.bytes ?? undefined}>
        {part.bytes === null ? "not reported" : formatSize(part.bytes)}
      </span>
    </div>
  );
}

function Headline(props: { children: ComponentChildren; used: Size; total: Size }) {
  const { children, used, total } = props;
  const share = used !== null && total ? used / total : 0;
  return (
    <p class="mm-headline">
      {children}
      {total ? <span class="mm-faint"> of {formatSize(total)}</span> : null}
      {share >= 0.9 && <span class="mm-badge">{Math.round(share * 100)}% full</span>}
    </p>
  );
}

const less = (whole: Size, ...parts: Size[]): Size =>
  whole === null
    ? null
    : Math.max(
        0,
        parts.reduce<number>((a, b) => a - (b ?? 0), whole),
      );

/** The names that Task Manager and Activity Monitor use. */
const KERNEL_LABELS: Record<string, string> = {
  windows: "Kernel (working set)",
  macos: "Kernel (footprint)",
};

function MachineGauges({ machine }: { machine: NonNullable<HostReading["machine"]> }) {
  const { system, commit, commitLimit, swap, swapTotal, pressure } = machine;
  const label = system === "windows" ? "Page file" : "System swap";
  return (
    <>
      {commit !== null && (
        <SmallGauge
          part={{ label: "System commit", bytes: commit, tone: "other", metric: "system-commit" }}
          total={commitLimit}
          hint={`Promised to all programs. Allocations fail at ${formatSize(commitLimit)}.`}
        />
      )}
      {swapTotal ? (
        <SmallGauge
          part={{ label, bytes: swap, tone: "other", metric: "system-swap" }}
          total={swapTotal}
          hint="Memory of all programs that was moved to disk."
        />
      ) : null}
      {pressure && (
        <p class="mm-faint" data-metric="pressure">
          Memory pressure{" "}
          {pressure === "normal" ? "is normal" : <span class="mm-badge">{pressure}</span>}
        </p>
      )}
    </>
  );
}

export function RamGauge({ host, swapTotal }: { host: HostReading; swapTotal: Size }) {
  const { resident, children, limit, machine } = host;
  const used = limit?.used ?? null;
  const total = limit?.bytes ?? null;
  const parts: Part[] = [];
  if (resident !== null) {
    const label = KERNEL_LABELS[machine?.system ?? ""] ?? "Kernel";
    parts.push({ label, bytes: resident, tone: "kernel", metric: "kernel" });
  }
  if (children) {
    parts.push({ label: "Children", bytes: children, tone: "children", metric: "children" });
  }
  if (used !== null) {
    const rest = limit?.countsRam ? "Everything else" : "Reserved";
    const label = resident === null ? "In use" : rest;
    const others = less(used, resident, children);
    // A limit that is only announced is not known to count anything else.
    if (others) parts.push({ label, bytes: others, tone: "other", metric: "other" });
    parts.push({ label: "Free", bytes: less(total, used), tone: "free", metric: "free" });
  }
  return (
    <section aria-label="RAM">
      <h3>
        RAM <span class="mm-faint">{limit?.name}</span>
      </h3>
      <Headline used={used} total={total}>
        {resident === null ? (
          <strong>{formatSize(used)}</strong>
        ) : (
          <strong data-metric="kernel-resident" data-bytes={resident}>
            {formatSize(resident)}
          </strong>
        )}
      </Headline>
      <Stack parts={parts} total={total} />
      {resident !== null && machine?.system !== "macos" && (
        <SmallGauge
          part={{
            label: machine ? "Commit size" : "Committed",
            bytes: host.committed,
            tone: "kernel",
            metric: "committed",
          }}
          total={machine?.commitLimit ?? total}
          hint="Memory promised to the kernel. It moves into RAM when it is written to."
        />
      )}
      {resident !== null && (swapTotal || host.swap) ? (
        <SmallGauge
          part={{ label: "Swap", bytes: host.swap, tone: "kernel", metric: "swap" }}
          total={swapTotal}
          hint="The kernel's memory that was moved to disk."
        />
      ) : null}
      {machine && <MachineGauges machine={machine} />}
    </section>
  );
}

export function GpuGauge({ gpu }: { gpu: GpuReading }) {
  const { used, ours, total } = gpu;
  const parts: Part[] = [];
  if (ours !== null) {
    parts.push({ label: "This kernel", bytes: ours, tone: "kernel", metric: "gpu-kernel" });
  }
  if (used !== null) {
    const label = ours === null ? "In use" : "Other processes";
    parts.push({ label, bytes: less(used, ours), tone: "other", metric: "gpu-other" });
  }
  // A GPU that works in RAM has no room but RAM's, which is shown there.
  if (used !== null && !gpu.sharedWithHost) {
    parts.push({ label: "Free", bytes: less(total, used), tone: "free", metric: "gpu-free" });
  }
  // An empty card leaves no doubt about whose memory is on it.
  const unexplained = gpu.whyUnknown && (used === null || used > 64 * MIB);
  return (
    <section aria-label={gpu.title} data-gpu={gpu.key}>
      <h3>
        {gpu.title} <span class="mm-faint">{gpu.name}</span>
      </h3>
      {used !== null && (
        <Headline used={used} total={total}>
          <strong>{formatSize(used)}</strong>
        </Headline>
      )}
      <Stack parts={parts} total={used === null ? null : total} />
      {!gpu.sharedWithHost && gpu.shared ? (
        <SmallGauge
          part={{
            label: "Shared, in RAM",
            bytes: gpu.shared,
            tone: "kernel",
            metric: "gpu-shared",
          }}
          total={gpu.sharedTotal}
          hint="The host's RAM that this card holds for the kernel. The RAM above includes it."
        />
      ) : null}
      {gpu.allocators.map(({ name, in_use_bytes, reserved_bytes }) => (
        <div key={name}>
          <SmallGauge
            part={{
              label: `${name} tensors`,
              bytes: in_use_bytes,
              tone: "tensors",
              metric: "gpu-tensors",
            }}
            total={total}
            hint="Memory in live tensors."
          />
          {reserved_bytes !== null && (
            <SmallGauge
              part={{
                label: `${name} cache`,
                bytes: less(reserved_bytes, in_use_bytes),
                tone: "other",
                metric: "gpu-cache",
              }}
              total={total}
              hint="Memory that the framework keeps for its next tensors."
            />
          )}
        </div>
      ))}
      {gpu.sharedWithHost && (
        <p class="mm-faint">It shares RAM with the host, and the RAM above includes this.</p>
      )}
      {unexplained && <p class="mm-faint">This kernel’s share is unknown: {gpu.whyUnknown}.</p>}
    </section>
  );
}
