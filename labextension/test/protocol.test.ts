// tests/unit/test_updates.py checks the same sample against the Python types and the feed.
import { expect, it } from "vitest";
import sample from "../../tests/samples/update.json";
import type { Answer, Point } from "../src/view/protocol";
import { readGpus, readHost } from "../src/view/readings";
import { Store } from "../src/view/store";

/** An imported file has arrays where the protocol has pairs. */
type AsImported<T> = T extends Point
  ? number[]
  : T extends object
    ? { [Key in keyof T]: AsImported<T[Key]> }
    : T;

const checked: AsImported<Required<Answer>> = sample;

it("reads what Python writes", () => {
  const store = new Store(sample.kernels[0]!.id, () => 0);
  const journal = { ...checked.journal, state: { ...sample.journal.state, exit: undefined } };
  store.receive({ ...checked, journal } as unknown as Answer);
  const { host, limit_used: used } = sample.journal.latest.bytes;
  expect(readHost(store)).toMatchObject({ resident: host, limit: { bytes: 600 * 2 ** 20, used } });
  const [gpu] = readGpus(store);
  expect([gpu?.ours, gpu?.allocators[0]?.in_use_bytes]).toEqual([300 * 2 ** 20, 128 * 2 ** 20]);
  expect(store.running).toMatchObject({ execution_count: 9, line: 3 });
});
