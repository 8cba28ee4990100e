"""The limits and the gRPC settings of the wire. Those on tokens and keys are in `substrate/limits.py`."""

CONTRACT = 3  # rises when a request gains a field that an older server would pass over
MAX_FORECAST_KEYS = 1000  # in one request
MAX_BATCH_TOKENS = 131_072
MAX_BATCH_PREDICTIONS = 131_072  # a batch's tokens times its top_k
MAX_MESSAGE_BYTES = 16 * 2**20
MAX_REQUEST_TICKS = 10_000  # other requests to the substrate wait for them
MAX_STREAMS = 512  # open at once on one gateway
MAX_PAGE_SIZE = 1000
MAX_IMPORT_BYTES = 128 * 2**30
FILE_PART_BYTES = 2**20
Options = list[tuple[str, int | str]]

_KEEPALIVE: Options = [  # notices a peer that vanished without closing its connections
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]

SERVER_OPTIONS: Options = [
    *_KEEPALIVE,
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # else a second server would share the port in silence
]


def channel_options(direct: bool) -> Options:
    """A `direct` channel ignores proxy variables, so that a proxy never sees plain text."""
    return [
        *_KEEPALIVE,
        ("grpc.enable_http_proxy", int(not direct)),
        ("grpc.enable_retries", 0),  # only the writer protocol knows what is safe to send again
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 200),
        ("grpc.max_receive_message_length", -1),
        ("grpc.use_local_subchannel_pool", 1),
    ]
