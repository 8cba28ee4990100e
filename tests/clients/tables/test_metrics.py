"""Tables of metrics and of requests."""

import random

import pytest
from tabular import cells, table, whole, write

from reverie.clients.feed.input import History
from reverie.clients.sources.service_names import FileService
from reverie.substrate import InvalidInput

START = 1_700_000_000


def read(folder, header, rows, follows=False, settings=None, **options):
    source = table(write(folder, "\n".join([header, *rows, ""])), follows=follows, **options)
    source.service, history = FileService("file"), History(settings=settings)
    if follows:
        events = next(each.events for each in source.read(history, print) if len(each.events))
    else:
        events = whole(source, history)
    return list(events.tokens), cells(events), source.settings


@pytest.mark.parametrize("follows", [False, True])
def test_a_pod_has_its_service_and_its_other_times_are_no_readings(tmp_path, follows):
    rows = [
        f"2023-11-14 22:1{at},{START + 60 * at},cart-579f59597d-wc2lz,{cpu}"
        for at, cpu in enumerate((1, "NaN", 3))
    ]
    tokens, found, _ = read(tmp_path, "Time,TimeStamp,PodName,Cpu(m)", rows, follows)
    assert tokens == ["Cpu(m)"] * 2
    assert found == {"instance": ["cart-579f59597d-wc2lz"] * 2, "service": ["cart"] * 2, "value": [1, 3]}


@pytest.mark.parametrize(
    ("header", "labels", "token", "service"),
    [
        ("time,name,value", "{}", "a", "file"),
        ("time,key,value", "{}", "a", "file"),
        ("ds,store,y", "{}", "y{store=a}", "file"),
        ("time,room,heat", "{}", "heat{room=a}", "file"),
        ("time,sensor_id,heat", "{0}", "heat{sensor_id=a}", "file"),
        ("time,metric,disk,host,value", "io,{},db01", "io{disk=a}", "db"),
        ("_time,_field,job,instance,_value", "{},api,10.0.0.1:80", "a", "api"),
        ("time,name,node,value", "{},10.0.0.1", "a", "file"),
    ],
)
@pytest.mark.parametrize("by_series", [False, True])
def test_long_form_names_each_series(tmp_path, header, labels, token, service, by_series):
    pairs = sorted(((at, name) for at in range(30) for name in "abc"), key=lambda pair: pair[by_series])
    rows = [f"{START + 60 * at},{labels.format(name)},{at}" for at, name in pairs]
    tokens, found, _ = read(tmp_path, header.replace("ds,", "date,"), rows)
    assert (tokens[0], len(set(tokens)), found["service"][0]) == (token, 3, service)
    assert found["value"] == [at // 3 for at in range(90)]


def test_a_total_is_a_counter_unless_it_goes_up_and_down(tmp_path):
    rows = [f"{START + at},{at % 20},{at % 3},{at}" for at in range(30)]
    tokens, found, _ = read(tmp_path, "time,requests_total,sales_total,cpu_user", rows)
    assert tokens[3:6] == ["cpu_user", "requests_total", "sales_total"]
    assert (found["value"][3:6], found["value_total"][3:6]) == ([1, None, 1], [None, 1, None])


def test_a_process_under_unknown_names_is_not_taken_for_metrics(tmp_path):
    rng = random.Random(1)
    rows = [f"2026-01-{1 + at // 9:02},o{at // 4},{rng.choice('abcd')},{at}" for at in range(200)]
    with pytest.raises(InvalidInput, match="--token"):
        read(tmp_path, "date,order,step,value", rows)


def test_remarks_and_the_ids_of_rows_are_no_labels(tmp_path):
    rows = [f"{START + at // 2},{'ab'[at % 2]},r{at},{at},{'checked' * (at == 70)}" for at in range(80)]
    assert set(read(tmp_path, "time,name,uuid,value,Remarks", rows)[0]) == {"a", "b"}


def test_a_label_that_is_a_secret_is_hidden(tmp_path):
    tokens, *_ = read(tmp_path, "time,name,api_key,value", [f"{START},calls,plumjam,1"])
    assert "plumjam" not in tokens[0]


REQUESTS = "time,Method,URL,status_code,host,tenant_id,version,took_ms"


@pytest.mark.parametrize("follows", [False, True])
def test_requests_give_their_route_status_and_slices(tmp_path, follows):
    rows = [
        f"{START + at},GET,/orders/{at}7?token=plumjam,{200 + 303 * at}.0,web0{at},7,1.2,{at}"
        for at in range(2)
    ]
    tokens, found, settings = read(tmp_path, REQUESTS, rows, follows)
    assert tokens == ["GET /orders/<*> 200", "GET /orders/<*> 503"]
    assert found == {
        "route": ["/orders/<*>"] * 2,
        "status": ["200", "503"],
        "instance": ["web00", "web01"],
        "service": ["web"] * 2,
        "tenant": ["7"] * 2,
        "version": ["1.2"] * 2,
        "took_ms": [0, 1],
    }
    assert read(tmp_path, REQUESTS, rows, follows, settings) == (tokens, found, settings)
    tokens, found, _ = read(tmp_path, REQUESTS, rows, follows, token="url")
    assert (tokens[0].startswith("/orders/07"), found["route"][0]) == (True, "/orders/<*>")


def test_a_case_has_a_service_and_a_status_of_its_own(tmp_path):
    rows = [f"1,admit,{START},surgery,100", f"1,move,{START + 9},cardiology,500"]
    header = "case,activity,time,service,status"
    assert list(read(tmp_path, header, rows)[1]) == ["Service", "Status"]
    assert "service" in read(tmp_path, header, rows, attributes=("service",))[1]
    assert "service" in read(tmp_path, header.replace("case", "trace_id"), rows)[1]


@pytest.mark.parametrize(
    ("header", "row", "token"),
    [
        ("Datum;Uhrzeit;Leistung", "02.03.2026;09:{:02};{}", "Leistung"),
        ("entity_id;last_changed;state", "sensor.a;2026-03-02T09:{:02}Z;{}", "state{entity_id=sensor.a}"),
        ("table;_time;_value;_field", "0;2026-03-02T09:{:02}Z;{};idle", "idle"),
    ],
)
def test_exports_of_meters_and_dashboards_are_read_as_they_are(tmp_path, header, row, token):
    rows = (row.format(at, cell) for at, cell in enumerate(["1.5", "unavailable", "2.5"]))
    events = whole(table(write(tmp_path, "\n".join([header, *rows]))))
    assert list(events.tokens) == [token] * 2 and list(events.attributes["value"]) == [1.5, 2.5]
    assert list(events.times) == [1_772_442_000, 1_772_442_120]


def test_the_units_of_kubernetes_and_a_missing_reading_in_brackets(tmp_path):
    rows = "time,CPU(cores),memory\n2026-03-02 09:00,250m,1Ki\n2026-03-02 09:01,2,[N/A]\n"
    assert cells(whole(table(write(tmp_path, rows))))["value"] == [0.25, 1024, 2]
