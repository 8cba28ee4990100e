"""What differs from one simulated system to the next: names, paths, line formats, rates and time zone."""

from dataclasses import dataclass
from datetime import date

_POD_FOLDER = "var/log/pods/{namespace}_{pod}_{uid}/{service}/0.log"
_COMBINED = '{client} - {user} [{clf}] "{method} {path} HTTP/1.1" {status} {size} "-" "{agent}"'


@dataclass(frozen=True)
class Layout:
    """Paths and lines are format strings. `files.py` lists the names that a line's time goes by."""

    monday: date  # the first day. The clocks change on the third Sunday.
    utc_offset_hours: tuple[int, int]  # before and after that
    requests_per_second: float  # on average
    namespace: str
    host: str  # the name of an edge host, from its number
    routes: tuple[str, ...]  # five, of which the last two belong to the second service
    tenants: tuple[str, ...]  # nine
    services: tuple[str, str, str]  # two that answer requests, and a cache
    worker: str
    jobs: tuple[str, str]
    edge: str  # a word in the path of every access log
    access_path: str
    access_line: str
    pod_path: str
    app_line: str
    job_path: str
    worker_path: str
    database_path: str
    syslog_path: str
    syslog_line: str = "{syslog} {machine} {message}"
    database_line: str = "{plain} UTC [{pid}] {LEVEL}:  {message}"


LAYOUTS = {
    "shop": Layout(
        monday=date(2026, 3, 9),
        utc_offset_hours=(1, 2),
        requests_per_second=0.3,
        namespace="prod",
        host="edge-{:02}",
        routes=("GET /products/{id}", "GET /search?q={word}", "GET /account", "POST /cart", "POST /pay"),
        tenants=("acme", "borealis", "cobalt", "dunlin", "ember", "fjord", "garnet", "heron", "indigo"),
        services=("storefront", "checkout", "pricecache"),
        worker="mailer",
        jobs=("backup", "invoices"),
        edge="nginx",
        access_path="var/log/nginx/{host}.access.log",
        access_line=_COMBINED.replace("{user}", "-") + " tenant={tenant} rt={seconds:.3f}",
        pod_path=_POD_FOLDER,
        app_line="{LEVEL} [{service}] {message}",
        job_path="var/log/jobs/{service}.log",
        worker_path="var/log/{service}/{service}.log",
        database_path="var/log/postgresql/postgresql-16-main.log",
        syslog_path="var/log/syslog",
    ),
    "clinic": Layout(
        monday=date(2025, 10, 13),
        utc_offset_hours=(-4, -5),
        requests_per_second=0.36,
        namespace="care",
        host="gw{:02}",
        routes=(
            "GET /api/v2/patients/{uuid}",
            "GET /api/v2/slots?day={id}",
            "GET /api/v2/documents/{id}/pages",
            "POST /api/v2/bookings",
            "PUT /api/v2/claims/{id}",
        ),
        tenants=tuple(f"org-{number}" for number in (1041, 1187, 2203, 2960, 3318, 4475, 5092, 6734, 7856)),
        services=("records-api", "scheduler", "session-store"),
        worker="reminders",
        jobs=("snapshot", "claims-export"),
        edge="envoy",
        access_path="hosts/{host}/envoy/access.log",
        access_line='{{"timestamp":"{utc}","method":"{method}","path":"{path}","status":{status},'
        '"duration_ms":{milliseconds},"bytes":{size},"tenant_id":"{tenant}","remote_addr":"{client}",'
        '"user_agent":"{agent}"}}',
        pod_path=_POD_FOLDER,
        app_line='{{"ts":"{utc}","level":"{level}","msg":"{escaped}"}}',
        job_path=_POD_FOLDER,
        worker_path="hosts/batch01/{service}.log",
        database_path="hosts/db01/postgresql.log",
        syslog_path="hosts/db01/messages",
        syslog_line="{local} {machine} {message}",
    ),
    "freight": Layout(
        monday=date(2025, 10, 6),
        utc_offset_hours=(1, 0),
        requests_per_second=0.24,
        namespace="logistics",
        host="lb-lon-{:02}",
        routes=("GET /parcels/{id}", "GET /depots", "GET /quotes/{uuid}", "POST /labels", "POST /pickups"),
        tenants=("alder", "birch", "cedar", "hazel", "larch", "maple", "rowan", "spruce", "willow"),
        services=("tracking", "dispatch", "geocoder"),
        worker="notifier",
        jobs=("archive", "settlement"),
        edge="proxy",
        access_path="proxy/{host}.log",
        access_line="time={local} level=info msg=request method={method} path={path} status={status} "
        "duration={milliseconds}ms size={size} customer={tenant} ip={client}",
        pod_path="containers/{pod}_{namespace}_{service}-{container}.log",
        app_line='time={utc} level={level} msg="{escaped}"',
        job_path="cron/{service}-{day}.log",
        worker_path="queue/{service}.log",
        database_path="db/postgresql.log",
        syslog_path="system/syslog",
        database_line="{plain} UTC [{pid}] app@freight {LEVEL}:  {message}",
    ),
    "campus": Layout(
        monday=date(2026, 2, 16),
        utc_offset_hours=(-8, -7),
        requests_per_second=0.42,
        namespace="learn",
        host="www{:02}.example.edu",
        routes=(
            "GET /courses/{id}/outline",
            "GET /library?title={word}",
            "GET /grades",
            "POST /quizzes/{id}/answers",
            "POST /enrol",
        ),
        tenants=("arts", "biology", "chemistry", "drama", "economics", "french", "geology", "law", "music"),
        services=("portal", "assessment", "thumbnails"),
        worker="digest",
        jobs=("dump", "roster-sync"),
        edge="httpd",
        access_path="{host}/httpd/access_log",
        access_line=_COMBINED.replace("{user}", "{tenant}") + " {seconds:.3f}",
        pod_path=_POD_FOLDER,
        app_line="{plain} {LEVEL:5} {pid} --- [main] edu.example.App : {message}",
        job_path="batch/{day}/{service}.log",
        worker_path="batch/{service}.log",
        database_path="db1/pgsql/postgresql.log",
        syslog_path="db1/messages",
    ),
}
