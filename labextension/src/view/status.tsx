/** What the kernel is doing, how old the figures are, and what the user can do about it. */

import { useState } from "preact/hooks";
import { formatDuration } from "./format";
import type { Store } from "./store";

const STALE_AFTER_S = 3;
const FATES = {
  restarted: "The kernel has restarted.",
  died: "The kernel died.",
  "shut down": "The kernel was shut down.",
};

function Activity({ store }: { store: Store }) {
  const cell = store.running;
  if (!cell) return <p class="mm-faint">Idle</p>;
  return (
    <div data-metric="running">
      <p>
        <span class="mm-dot" /> Running [{cell.execution_count ?? " "}]
        {cell.line ? `, line ${cell.line}` : ""}
        <span class="mm-faint"> · {formatDuration(store.now - (cell.began ?? store.now))}</span>
      </p>
      <code class="mm-name mm-faint">{cell.line_source ?? cell.title}</code>
    </div>
  );
}

function Invitation({ record }: { record: () => Promise<void> }) {
  const [state, setState] = useState<{ waiting?: boolean; error?: string }>({});
  const start = () => {
    setState({ waiting: true });
    record().then(
      () => window.setTimeout(() => setState({}), 3000),
      (error: Error) => setState({ error: error.message }),
    );
  };
  return (
    <>
      <button class="mm-primary" disabled={state.waiting} onClick={start}>
        {state.waiting ? "Waiting for the kernel…" : "Start recording"}
      </button>
      <p class={state.error ? "mm-notice" : "mm-faint"}>
        {state.error ?? "Adds a timeline and each cell’s memory."}
      </p>
    </>
  );
}

function notices(store: Store): string[] {
  const faults = store.recording ? store.journal?.state.faults?.messages : store.answer?.faults;
  const remote = store.kernel?.pid === null;
  return [
    store.problem,
    store.fate && FATES[store.fate],
    store.answer?.journal_fault,
    remote && "This kernel runs on another machine. Run %memwatch in it to see its memory.",
    ...(faults ?? []),
  ].filter((notice) => typeof notice === "string");
}

export function Status({ store, record }: { store: Store; record?: () => Promise<void> }) {
  const stale = store.answer !== null && store.age > STALE_AFTER_S;
  const atRest = store.pushed && !store.running;
  const canRecord = record && !store.recording && store.kernel?.resident_bytes && !store.problem;
  return (
    <div class="mm-status">
      {store.recording && <Activity store={store} />}
      {stale && (
        <p class={atRest ? "mm-faint" : "mm-notice"} data-metric="age">
          {atRest ? "Measured" : "No new figures since"} {formatDuration(store.age)} ago
        </p>
      )}
      <div role="status">
        {notices(store).map((notice) => (
          <p key={notice} class="mm-notice">
            {notice}
          </p>
        ))}
      </div>
      {!store.answer && !store.problem && <p class="mm-faint">Connecting…</p>}
      {canRecord ? <Invitation key={store.kernel?.pid} record={record} /> : null}
    </div>
  );
}
