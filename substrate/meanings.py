"""The attributes whose names mean something to a substrate. Formats give them, and any caller may.

All others are plain categories and numbers. A category with few values slices its service, as `route` does.
"""

# Categories.
SERVICE = "service"  # whose event it is. Without it, each source is a service.
INSTANCE = "instance"  # the pod, host or process of that service. Without it, each source is an instance.
ROUTE = "route"  # a request's path, with its ids masked
TENANT = "tenant"
VERSION = "version"
LEVEL = "level"  # debug, info, warning, error or fatal
STATUS = "status"  # a request's HTTP status, such as "503". A number will do too.
SPAN = "span"  # marks a span, and gives its kind: server, client, producer, consumer or internal
CALLER = "caller"  # of a span whose parent is in another service: that service
CALLEE = "callee"  # of a span whose children are in one other service: that service

# Numbers. A name that ends in `_seconds` is a duration, in `_bytes` a size, and in `_total` a counter.
DURATION = "duration_seconds"  # how long the event's work took. For a span, that is without its children.
VALUE = "value"  # a reading of the metric that the token names
COUNTER = "value_total"  # the same, of a metric that only counts up

# These are kept to be shown, and nothing is learned from them.
TRACE_ID = "trace_id"
DEADLINE = "deadline_time"  # when the event's key should have ended, in epoch seconds
NOT_LEARNED = (TRACE_ID, DEADLINE)
