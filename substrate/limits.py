"""Limits on what one call may carry. They hold in process and on the wire."""

MAX_TOKEN_BYTES = 4096
MAX_KEY_BYTES = 1024
MAX_ATTRIBUTES = 64  # columns in one call
MAX_ATTRIBUTE_NAME_BYTES = 256
MAX_ATTRIBUTE_BYTES = 1024  # of one category
MAX_GENERATED_TOKENS = 100_000
MAX_LINE_CHARACTERS = 600  # of an incident's raw line; the rest is cut off
MAX_TOP_K = 1000
MAX_TICKS = 1_000_000_000
INSTANCES_PER_MB = 16  # that are watched for silence
MIN_MEMORY_MB = 4
MAX_MEMORY_MB = 65_536
