"""Limits on what one call may carry. They hold in process and on the wire."""

MAX_TOKEN_BYTES = 4096
MAX_KEY_BYTES = 1024
MAX_TOP_K = 1000
MAX_TICKS = 1_000_000_000
MIN_MEMORY_MB = 4
MAX_MEMORY_MB = 65_536
