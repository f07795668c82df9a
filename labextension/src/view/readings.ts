/** The present figures, from the journal while it is recorded and from the server otherwise. */

import type { Allocator, Size } from "./protocol";
import type { Store } from "./store";

export interface HostReading {
  resident: Size;
  children: Size;
  committed: Size;
  swap: Size;
  limit: { bytes: number; used: Size; name: string; countsRam: boolean } | null;
  /** What Windows and macOS tell of the whole machine. */
  machine: {
    system: string;
    commit: Size;
    commitLimit: Size;
    swap: Size;
    swapTotal: Size;
    pressure: string | null;
  } | null;
}

export interface GpuReading {
  key: string;
  title: string;
  name: string;
  total: Size;
  used: Size;
  ours: Size;
  sharedWithHost: boolean;
  /** The host's RAM that it holds for this kernel. */
  shared: Size;
  sharedTotal: Size;
  whyUnknown: string | null;
  allocators: Allocator[];
}

/** Returns the journal's last sample, or null if there is none or the server's figures are newer. */
function journalSizes(store: Store): Record<string, number> | null {
  const current = store.recording && store.answer?.journal !== undefined;
  const isOutdated = !store.pushed && store.kernel !== null && store.age > 5 && !store.problem;
  return current && !isOutdated ? (store.journal?.latest?.bytes ?? null) : null;
}

export function readHost(store: Store): HostReading {
  const sizes = journalSizes(store);
  const kernel = store.kernel;
  // The server's limit says nothing about a kernel on another machine.
  const limit = sizes
    ? store.journal?.state.limit
    : kernel?.pid === null
      ? null
      : store.answer?.limit;
  const used = sizes ? sizes.limit_used : store.answer?.limit?.used_bytes;
  return {
    resident: (sizes ? sizes.host : kernel?.resident_bytes) ?? null,
    children: (sizes ? sizes.children : kernel?.children_bytes) ?? null,
    committed: (sizes ? sizes.committed : kernel?.committed_bytes) ?? null,
    swap: (sizes ? sizes.swap : kernel?.swap_bytes) ?? null,
    limit: limit
      ? {
          bytes: limit.bytes,
          name: limit.name,
          used: used ?? null,
          countsRam: !["rlimit", "commit"].includes(limit.source),
        }
      : null,
    machine: limit?.system
      ? {
          system: limit.system,
          commit: (sizes ? sizes.system_committed : store.answer?.limit?.commit_bytes) ?? null,
          commitLimit: limit.commit_limit_bytes ?? null,
          swap: (sizes ? sizes.system_swap : store.answer?.limit?.swap_bytes) ?? null,
          swapTotal: limit.swap_total_bytes ?? null,
          pressure: limit.pressure ?? null,
        }
      : null,
  };
}

export function readGpus(store: Store): GpuReading[] {
  const sizes = journalSizes(store);
  const state = sizes ? store.journal?.state : undefined;
  if (store.kernel?.pid === null) return [];
  const surveyed = store.answer?.gpus ?? [];
  const allocators = state?.allocators?.items ?? [];
  const cards = (state?.gpus?.devices ?? surveyed).map((card): GpuReading => {
    const survey = surveyed.find(({ uuid }) => uuid === card.uuid);
    const figure = (part: string) => sizes?.[`gpu|${card.uuid}|${part}`];
    const ours = (sizes ? figure("process") : survey?.kernel_bytes[store.kernelId ?? ""]) ?? null;
    return {
      key: card.uuid,
      title: `GPU ${card.index}`,
      name: card.name,
      total: card.total_bytes,
      used: (sizes ? figure("device") : survey?.used_bytes) ?? null,
      ours,
      sharedWithHost: card.shared_with_host,
      shared:
        (sizes ? figure("shared") : survey?.kernel_shared_bytes?.[store.kernelId ?? ""]) ?? null,
      sharedTotal: card.shared_total_bytes ?? null,
      whyUnknown:
        ours !== null || !store.kernelId
          ? null
          : (card.no_process_reason ?? "the driver does not list this kernel"),
      allocators: allocators.filter(({ gpu }) => gpu === card.uuid),
    };
  });
  const unplaced = allocators.filter(({ gpu }) => gpu === null);
  // Leave out a GPU of which we know only that the kernel does not use it. Most laptops have one.
  const shown = cards.filter((card) => card.used !== null || card.ours !== 0);
  return shown.concat(
    unplaced.map((allocator, position) => ({
      key: `unplaced ${position}`,
      title: "GPU",
      name: allocator.device_name,
      total: allocator.total_bytes,
      used: null,
      ours: allocator.shared_with_host ? allocator.reserved_bytes : null,
      sharedWithHost: allocator.shared_with_host ?? false,
      shared: null,
      sharedTotal: null,
      whyUnknown: allocator.shared_with_host
        ? null
        : `only ${allocator.name} reports on this device`,
      allocators: [allocator],
    })),
  );
}
