"""Trials side by side must judge a template as the slot itself would do."""

import numpy as np
import pytest

from reverie.substrate import END, Substrate
from reverie.substrate.dreams.attribute_trials import Trials
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.observing import backfill
from reverie.substrate.engine.attributes.tables import FORMS, HABITS, KEPT, SLOT, TRIAL
from reverie.substrate.engine.attributes.values import FIRST_ATTRIBUTE


@pytest.mark.parametrize("lane", range(len(FORMS)))
def test_a_trial_saves_what_its_slot_would(lane):
    rng, substrate = np.random.default_rng(lane), Substrate(memory_mb=32)
    desks = rng.integers(6, size=1000)
    steps = np.where(rng.random(1000) < 0.8, desks % 3, rng.integers(3, size=1000))
    substrate.observe(
        [token for step in steps for token in ("open", f"step {step}", END)],
        [str(at // 3) for at in range(3000)],
        attributes={"desk": [value for desk in desks for value in (f"desk {desk}", None, None)]},
    )
    tables = substrate._learner._corrector.tables
    templates, count = np.zeros(len(FORMS), SLOT), slots.kept_occasions(tables)
    templates["form"], templates["context"], templates["pace"] = FORMS, 1, 1
    templates["columns"][:, 0], templates["views"][:, 0] = FIRST_ATTRIBUTE, KEPT
    trials = Trials(tables)
    trials.start(templates, np.arange(len(FORMS)))
    trials.run(0, count)

    before = tables.occasions["chance"][:count].copy()
    slots.start_trial(tables, templates[lane : lane + 1])
    backfill(tables, 0, count)
    saved = np.log2(tables.occasions["chance"][:count] / before)
    assert saved.sum() == pytest.approx(tables.slots["saved_bits"][TRIAL], rel=0.01) and saved.sum() > 300
    weighted = 2 * (saved * np.arange(count)).sum() / count
    tolerance = 0.15 if FORMS[lane] == HABITS else 0.02  # a trial applies a habit and the power in turn
    assert trials.end(all_of_them=True)[1][lane] == pytest.approx(weighted, rel=tolerance)


def test_a_substrate_may_get_more_memory_in_the_middle_of_a_trial():
    desks, substrate = np.random.default_rng(0).integers(6, size=500), Substrate(memory_mb=8)
    substrate.observe(
        [token for desk in desks for token in ("open", f"step {desk}")],
        attributes={"desk": [value for desk in desks for value in (f"desk {desk}", None)]},
    )
    midway = 0
    while substrate.excite(1):
        if any(name.endswith("entries_0") and "search" in name for name, _ in substrate.snapshot().chunks):
            larger, midway = Substrate.restore(substrate.snapshot(), memory_mb=64), midway + 1
            larger.excite(10**6)
            assert larger.stats().slots[0].attributes == ("desk",)
    assert midway
