"""The sample update that labextension/test/protocol.test.ts also reads."""

import copy
import json

from jupyter_memmagic.journal.shapes import checker
from jupyter_memmagic.live.feed import update_since
from jupyter_memmagic.live.updates import Update
from tests.support.kernel import ROOT

SAMPLES = ROOT / "tests" / "samples"
SAMPLE = json.loads((SAMPLES / "update.json").read_text())


def test_the_sample_has_the_declared_types_and_every_key():
    checked = copy.deepcopy(SAMPLE)
    assert checker(Update)(checked)
    assert checked == SAMPLE and SAMPLE.keys() == Update.__annotations__.keys()
    checked["journal"]["cells"][0]["host"]["delta_bytes"] = "1"
    assert not checker(Update)(checked)


def test_the_samples_journal_is_what_the_feed_makes():
    update = update_since(SAMPLES / "release-59c0d88" / "journal.jsonl", None)
    assert json.loads(json.dumps(update)) == SAMPLE["journal"]
