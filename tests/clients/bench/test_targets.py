"""What the benchmark is known to show. A change that breaks one of these changes the documented results."""

from reverie.clients.bench.choose import choose_tasks, choose_variants
from reverie.clients.bench.plan import Plan
from reverie.clients.bench.runner import run_plan


def means(variant, *tasks, seeds=5, **settings):
    plan = Plan(choose_tasks(tasks), choose_variants([variant]), seeds, settings)
    return {(row.task, row.measure): row.cells[variant].mean for row in run_plan(plan, workers=0).rows()}


def test_frozen_is_rigid_and_full_is_plastic():
    frozen, full = means("frozen", "retention"), means("full", "retention")
    assert frozen["retention", "A"] > 50
    assert frozen["retention", "B"] < 30
    assert full["retention", "A"] < 30
    assert full["retention", "B"] > frozen["retention", "B"] + 10


def test_worth_keeps_and_learns_with_64_cells():
    assert min(means("worth", "retention", cells=64).values()) >= 95
    assert min(means("worth", "recall", cells=64, facts=2048).values()) >= 95


def test_default_meets_its_targets():
    assert set(means("default", "cycle", "retention").values()) == {100}
    assert set(means("default", "recall", facts=2048).values()) == {100}
    assert set(means("default", "adaptation", facts=512).values()) == {100}
    assert min(means("default", "recall", "adaptation", facts=256).values()) >= 99
