/** The box in which an action asks first, waits for the kernel, and gives its answer. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Reply } from "./protocol";

/** A task's answer. Its `html` comes from our own Python, which escapes users' text. */
type Outcome = Reply & { text?: string };

export interface Task {
  title: string;
  /** The label of the button that goes ahead. */
  confirm?: string;
  run(consent?: string): Promise<Outcome>;
}

interface State {
  task: Task;
  outcome: Outcome | null;
  consented: boolean;
}

export function Report({ html }: { html: string }) {
  return <div class="mm-report" dangerouslySetInnerHTML={{ __html: html }} />;
}

function Prompt(props: { state: State; proceed: (consent: string) => void; close: () => void }) {
  const { task, outcome, consented } = props.state;
  const consent = outcome?.consent;
  const box = useRef<HTMLDivElement>(null);
  // The box takes the focus, and not its button, so that a second Enter deletes nothing.
  useLayoutEffect(() => box.current?.focus(), [task, consented]);
  useLayoutEffect(() => {
    if (document.activeElement === box.current) box.current?.scrollIntoView?.({ block: "nearest" });
  }, [outcome]);
  return (
    <div
      ref={box}
      class="mm-prompt"
      role="dialog"
      aria-label={task.title}
      tabIndex={-1}
      onKeyDown={(event) => {
        if (event.key !== "Escape") return;
        event.stopPropagation();
        props.close();
      }}
    >
      <h4>{task.title}</h4>
      <div aria-live="polite">
        {!outcome && <p class="mm-faint">Waiting for the kernel…</p>}
        {consented && consent !== undefined && (
          <p class="mm-notice">
            A cell ran before you answered, so nothing was done. Please check again:
          </p>
        )}
        {outcome?.error && <p class="mm-notice">{outcome.error}</p>}
        {outcome?.text && <p>{outcome.text}</p>}
        {outcome?.html && <Report html={outcome.html} />}
      </div>
      <div class="mm-buttons">
        {consent !== undefined && (
          <button key="go" class="mm-primary mm-danger" onClick={() => props.proceed(consent)}>
            {task.confirm}
          </button>
        )}
        <button key="close" class="mm-button" onClick={props.close}>
          {consent === undefined ? "Close" : "Cancel"}
        </button>
      </div>
    </div>
  );
}

/** Gives the box, or null while there is no task, and the function that starts one. */
export function usePrompt(): [ComponentChildren, (task: Task) => void] {
  const [state, setState] = useState<State | null>(null);
  const returnTo = useRef<(HTMLElement | null | undefined)[]>([]);
  const run = (task: Task, consent?: string) => {
    const waiting = { task, outcome: null, consented: consent !== undefined };
    const settle = (outcome: Outcome) =>
      setState((now) => (now === waiting ? { ...waiting, outcome } : now));
    setState(waiting);
    task.run(consent).then(settle, (error: Error) => settle({ error: error.message }));
  };
  const start = (task: Task) => {
    const opener = document.activeElement as HTMLElement | null;
    // The focus goes back to the button, or to the view if the button's variable was deleted.
    returnTo.current = [opener, opener?.closest<HTMLElement>(".mm-view")];
    run(task);
  };
  const close = () => {
    setState(null);
    returnTo.current.find((element) => element?.isConnected)?.focus({ preventScroll: true });
  };
  const box = state && (
    <Prompt state={state} proceed={(consent) => run(state.task, consent)} close={close} />
  );
  return [box, start];
}
