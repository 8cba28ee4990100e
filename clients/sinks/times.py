"""Epoch seconds, as they are written out."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(milliseconds=round(1000 * seconds))


def json_time(seconds: float | None) -> str | None:
    """RFC 3339 in UTC, to the millisecond."""
    if seconds is None:
        return None
    return (
        _moment(seconds).isoformat(timespec="milliseconds").removesuffix("+00:00").removesuffix(".000") + "Z"
    )


def shown_time(seconds: float) -> str:
    return f"{_moment(seconds):%Y-%m-%d %H:%M:%S} UTC"
