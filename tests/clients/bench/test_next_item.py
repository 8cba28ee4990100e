"""The task of suggesting a key's next token."""

from reverie.clients.bench.choose import tasks_named
from reverie.clients.bench.play import play
from reverie.substrate import Substrate


def test_a_session_is_ranked_before_it_is_learned(tmp_path):
    sessions = [["tent", "stove"]] * 30 + [["tent", "stove", "never seen"]]
    rows = [f"{number},{item}\n" for number, items in enumerate(sessions) for item in items]
    (tmp_path / "clicks.csv").write_text("key,token\n" + "".join(rows))
    [task] = tasks_named(f"next-item:{tmp_path}")
    measured = play(task, Substrate, parameters={"tested": 3}).measurements
    assert [(each.name, each.total, each.count) for each in measured] == [
        ("hit rate", 3, 4),
        ("reciprocal rank", 3, 4),
    ]
