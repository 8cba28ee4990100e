import gc
import random
import weakref

import numpy as np
import pytest
from streams import interleave, noise, order, orders

from reverie.substrate import END, NotFound, Substrate

CYCLE = ["start", "work", "check", "stop"]


def calm(rounds=600):
    substrate = Substrate()
    substrate.observe(CYCLE * rounds)
    return substrate


def verdicts(substrate, sequences, **manner):
    keys = [f"key-{substrate.tokens}-{at}" for at, steps in enumerate(sequences) for _ in [*steps, END]]
    tokens = [token for steps in sequences for token in [*steps, END]]
    return substrate.observe(tokens, keys, **manner).alert[[token is END for token in tokens]].tolist()


def test_a_cycle_never_alerts():
    assert not Substrate().observe(CYCLE * 20_000).alert.any()


@pytest.mark.parametrize("distinct", [2, 50, 5000])
def test_steady_noise_stays_within_the_budgets(distinct):
    rng = random.Random(distinct)
    tokens = noise(200_000, distinct)
    assert Substrate().observe(tokens).alert.sum() <= 20
    sequences = [tokens[at : at + rng.randint(2, 20)] for at in range(0, 100_000, 20)]
    assert sum(verdicts(Substrate(), sequences)) <= 25


def test_the_budget_is_the_users_to_set():
    tokens = [str(int(number)) for number in np.random.default_rng(0).exponential(4, 100_000)]
    counts = [Substrate(token_alert_budget=budget).observe(tokens).alert.sum() for budget in (0, 1e-4, 1e-2)]
    assert counts[0] == 0 and counts[1] <= 20 and 200 < counts[2] <= 2000


def test_nothing_alerts_during_warm_up():
    substrate = calm(100)
    assert not substrate.stats().token_alerts_ready
    assert not substrate.observe(["odd"]).alert[0]
    substrate.observe(CYCLE * 200)
    assert substrate.stats().token_alerts_ready and not substrate.stats().key_alerts_ready


def test_an_alert_says_where_what_and_why_even_after_a_restart():
    substrate = Substrate.restore(calm().snapshot())
    scores = substrate.observe(["start", "crash"], source="app.log", lines=[71, 72])
    assert scores.alert.tolist() == [False, True]
    (alert,) = substrate.alerts()
    assert (alert.id, alert.kind, alert.token, alert.position) == (1, "token", "crash", 2401)
    assert (alert.source, alert.line, alert.expected[0].token) == ("app.log", 72, "work")
    assert "never been seen" in alert.reason and substrate.alerts(after=1) == []


def test_a_key_that_ends_early_is_traced_to_its_last_line():
    substrate = Substrate()
    substrate.observe(*orders(400))
    substrate.observe(["place", "card"], ["late"] * 2, source="orders.csv", lines=[8, 9])
    substrate = Substrate.restore(substrate.snapshot())
    assert substrate.observe([END], ["late"]).alert[0]
    alert = substrate.alerts()[-1]
    assert (alert.kind, alert.key, alert.token, alert.source, alert.line) == (
        "key",
        "late",
        END,
        "orders.csv",
        9,
    )
    assert alert.expected[0].token == "pick"


def test_a_recurring_fault_keeps_alerting_until_it_is_accepted():
    substrate = calm()
    faulty = [*CYCLE * 60, "start", "crash"]
    assert all(substrate.observe(faulty).alert[-1] for _ in range(40))
    substrate.accept(next(alert.id for alert in substrate.alerts() if alert.token == "crash"))
    assert not substrate.observe(faulty).alert[-1]
    assert all(alert.accepted for alert in substrate.alerts() if alert.token == "crash")
    with pytest.raises(NotFound):
        substrate.accept(10_000)


def test_a_new_token_in_a_noisy_stream_of_old_ones_keeps_alerting():
    substrate = Substrate()
    substrate.observe(noise(5000, 20))
    assert all(substrate.observe([*noise(400, 20, seed), "crash"]).alert[-1] for seed in range(1, 30))


def test_a_recurring_bad_key_keeps_alerting_until_it_is_called_normal():
    rng, substrate = random.Random(0), Substrate()
    substrate.observe(*orders(400))
    bad = ["place", "pick", "ship"]
    for _ in range(30):
        assert verdicts(substrate, [*(order(rng) for _ in range(99)), bad]) == [False] * 99 + [True]
    assert verdicts(substrate, [bad], normal=True) + verdicts(substrate, [bad]) == [False, False]


def test_a_lasting_change_stops_alerting():
    rng, substrate = random.Random(0), Substrate()
    substrate.observe(*orders(400))
    changed = [[*order(rng), "survey"] for _ in range(600)]
    alerts = substrate.observe(*interleave(changed, rng)).alert
    assert alerts[:200].any() and not alerts[-2000:].any()


def test_normal_history_raises_nothing_and_lets_many_faults_alert():
    rng, substrate = random.Random(0), Substrate()
    history = [order(rng) for _ in range(3000)] + [["place", "cancel"]]
    assert not any(verdicts(substrate, history, normal=True))
    live = [steps for number in range(20) for steps in (*history[:29], ["place", f"fault-{number % 10}"])]
    for learn in False, True:
        assert verdicts(substrate, live, learn=learn) == ([False] * 29 + [True]) * 20
    assert verdicts(substrate, history[-1:]) == [False]


def test_repeats_are_grouped_and_a_storm_is_one_entry():
    substrate = calm()
    repeats = substrate.observe([*CYCLE * 5, "crash"] * 10, learn=False).alert.sum()
    assert sum(alert.count for alert in substrate.alerts()) == repeats >= 10
    assert len(substrate.alerts()) <= 2

    substrate = calm()
    storm = substrate.observe(noise(5000, 10**6), learn=False).alert.sum()
    verdicts = [alert for alert in substrate.alerts() if alert.kind in ("token", "storm")]
    assert sum(alert.count for alert in verdicts) == storm > 4000
    assert len(verdicts) == 21 and verdicts[-1].kind == "storm" and len(substrate.incidents()) <= 3


def test_the_log_is_bounded_and_forgets_keys():
    substrate = calm()
    for turn in range(60):
        odd = [f"odd-{turn}-{number}" for number in range(19)]
        substrate.observe(odd, [f"key-{turn}"] * 19, learn=False)
        substrate.observe(CYCLE * 250, learn=False)
    alerts = substrate.alerts()
    assert len(alerts) == 1000 and alerts[-1].id == substrate.stats().last_alert_id > 1000
    substrate.forget(["key-59"])
    assert {alert.key for alert in alerts} - {alert.key for alert in substrate.alerts()} == {"key-59"}


def test_a_long_tail_stays_within_the_budget_and_the_top_prediction_never_alerts():
    scores = Substrate().observe(np.random.default_rng(0).zipf(1.5, 600_000).astype(str))
    assert 20 <= scores.alert.sum() <= 60 and not (scores.alert & scores.hit).any()


def test_a_dropped_substrate_is_freed_without_the_collector():
    substrate = calm()
    substrate.observe(["odd"], ["key"], times=[1.0], attributes={"size": [1.0]})
    stream = weakref.ref(substrate.stream)
    gc.disable()
    try:
        del substrate
        assert stream() is None
    finally:
        gc.enable()
