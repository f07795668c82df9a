/** The buttons that act on the whole kernel. */

import { type Actions, useScope } from "./actions";
import { type Task, usePrompt } from "./prompt";

type Ask = NonNullable<Actions["ask"]>;

export const GUARD_HINT =
  "The guard stops a cell just before it would use up all RAM and kill the kernel.";

export function freeTask(ask: Ask): Task {
  return {
    title: "Free unused memory",
    confirm: "Free it",
    run: (consent) => ask({ action: "free", consent }),
  };
}

export function guardTask(ask: Ask, on: boolean): Task {
  return { title: "Memory guard", run: () => ask({ action: "guard", name: on ? "on" : "off" }) };
}

export function Tools() {
  const {
    store,
    actions: { ask },
  } = useScope();
  const [prompt, start] = usePrompt();
  if (!ask || !store.recording) return null;
  const guarded = store.journal?.state.guard?.on ?? false;
  return (
    <div class="mm-tools">
      <div class="mm-buttons">
        <button
          class="mm-button"
          title="Free memory that none of your variables uses. You will be asked first."
          onClick={() => start(freeTask(ask))}
        >
          Free unused…
        </button>
        <button
          class="mm-button"
          title={GUARD_HINT}
          onClick={() => start(guardTask(ask, !guarded))}
        >
          {guarded && <span class="mm-dot" />} Turn guard {guarded ? "off" : "on"}
        </button>
      </div>
      {prompt}
    </div>
  );
}
