"""Limits of the wire. Those on tokens, keys and top-k are in `reverie.substrate.limits`."""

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
