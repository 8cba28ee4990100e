"""Limits on what storage keeps."""

MAX_NAME_LENGTH = 64
MAX_WRITER_BYTES = 1024  # also the limit on an Excite's request id
MAX_BOOKMARK_BYTES = 64 << 10
MAX_BATCH_BOOKMARK_BYTES = 4 << 20  # with their writers' names
MAX_TOKENISER_CHARACTERS = 64 << 10
MAX_RECORD_BYTES = 64 << 20  # one row of a file, and so the most that is read at once

# Past either limit the longest-silent writer expires, and those without a bookmark go first.
MAX_WRITERS = 50_000
MAX_TOTAL_BOOKMARK_BYTES = 64 << 20
REMEMBERED_EXPIRIES = 16_384

# Scores are held so that they can be repeated when a batch is sent again.
HELD_TOKENS = 262_144  # for each writer
HELD_BATCHES = 256  # for each writer
HELD_BYTES = 32 << 20  # over all writers
PREDICTION_BYTES = 100  # what a held prediction counts for
HELD_EXCITES = 1024
