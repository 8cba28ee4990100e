import random
from pathlib import Path

import pytest
from feeds import requests

from reverie.clients.bench.logs import read_logs
from reverie.clients.feed.input import History
from reverie.clients.feed.options import InputOptions
from reverie.clients.feed.plan import InputPlan
from reverie.clients.sources.service_names import FileService, service_of
from reverie.substrate import Events, InvalidInput

UID, ID = "0f3c2a9e-7b1d-4c55-9a10-3e5f6d7c8b9a", "9f2c" * 16
NAMES = {
    "edge/access": ["/a/edge-03/access.log", "/a/edge-07/access.log.2.gz", "/b/edge11/access.log-20260301"],
    "shop/app": ["/srv/shop/app.log", "/srv/shop/logs/app-2026-03-01T09.log", "/shop/10.0.0.7/app.1.log"],
    "billing/app": ["/srv/billing/app.log", "/srv/billing/2026/03/01/app.log", "/billing/fe80::1/app.log"],
    "shop/nginx/access": ["/srv/shop/nginx/access.log"],
    "nginx/access": ["/var/log/nginx/access.log", "/var/log/hosts/ip-10-0-3-7/nginx/access.log"],
    "syslog": ["/var/log/syslog", "/var/log/syslog-10.0.0.1", "/var/log/syslog.2.gz"],
    "nova_nova-api": ["/data/nova_nova-api.log.gz"],
    "neutron_l3-agent": ["/data/neutron_l3-agent.log.gz"],
    "adservice_metric": ["/data/adservice-5f6585d649-fnmft_metric.csv.gz"],
    "site-https": ["/var/log/site-https.log"],
    "app-error": ["/var/log/app-20260301-error.log"],
    "mailer": ["/var/log/mailer/current", "/var/log/mailer/mailer-25871.log", f"/mailer/{UID}.log"],
    "shop/cart": [
        f"/var/log/pods/shop_cart-579f59597d-wc2lz_{UID}/cart/0.log",
        f"/host/pods/shop_cart-2_{UID}/cart/3.log.20260301-090000.gz",
        f"/var/log/containers/cart-cf787dd48-vpjrd_shop_cart-{ID}.log",
        f"/var/log/pods/shop_cart-29012340-x7k2p_{UID}/cart/0.log",
    ],
    "shop/cart/istio-proxy": [f"/var/log/pods/shop_cart-579f59597d-wc2lz_{UID}/istio-proxy/0.log"],
    "shard-7": [f"/var/log/pods/default_shard-7-579f59597d-wc2lz_{UID}/shard-7/0.log"],
}


@pytest.mark.parametrize("name", NAMES)
def test_a_path_names_its_service_and_not_its_instance(name):
    assert {service_of(path) for path in NAMES[name]} == {name}


def test_every_pod_of_a_workload_is_one_service():
    draw = random.Random(1)
    for _ in range(2000):
        template = "".join(draw.choices("456789bcdf", k=draw.randint(8, 10)))
        ending = "".join(draw.choices("bcdfghjklmnpqrstvwxz2456789", k=5))
        for pod in f"cart-{template}-{ending}", f"cart-{ending}":
            assert service_of(f"/var/log/pods/shop_{pod}_{UID}/cart/0.log") == "shop/cart", pod
        assert service_of(f"/var/log/cart-{template}-{ending}.log") == "cart", (template, ending)


def test_a_record_keeps_its_own_service_unless_the_user_names_one():
    events = Events.of(["a", "b"], attributes={"service": ["own", None], "zone": ["x", "y"]})
    assert list(FileService("file").given_to(events).attributes["service"]) == ["own", "file"]
    assert list(FileService("told", overrides=True).given_to(events).attributes["service"]) == ["told"] * 2


def services(*names, rules=()):
    inputs = InputPlan(list(names), InputOptions(services=rules), None, print).inputs
    return [next(each.blocks(History(), print)).events.attributes["service"][0] for each in inputs]


def test_files_get_their_services_wherever_the_feed_starts(monkeypatch):
    paths = [Path("all", folder, "access.log").absolute() for folder in ("edge-03", "edge-07", "shop")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text(requests(0, 3))
    assert services("all") == ["edge/access", "edge/access", "shop/access"]
    assert set(read_logs(paths).attributes["service"]) == {"edge/access", "shop/access"}
    assert services("all", rules=("a=edge-0[!3]/*.log", "b=all/shop/", "c=**/*.log")) == ["c", "a", "b"]
    monkeypatch.chdir("all/shop")
    assert services("access.log") == ["shop/access"]
    for rule, message in ("web", "takes NAME=GLOB"), ("web=egde-*", "no input fits"):
        with pytest.raises(InvalidInput, match=message):
            services("access.log", rules=(rule,))


def test_a_metrics_readings_are_its_evidence(feed, reverie):
    rows = (f"{1_772_442_000 + 60 * at},{at % 3 + (90 if at >= 400 else 20)},7\n" for at in range(420))
    Path("host.csv").write_text("time,cpu,disk\n" + "".join(rows))
    assert feed("host.csv", "-s", "host").status == 0
    [incident] = reverie("incidents", "--json").rows
    assert {line["text"] for line in incident["lines"]} <= {"cpu = 90", "cpu = 91", "cpu = 92"}
    assert incident["lines"]
