"""Turns tokens and keys into events, and keeps the replay buffer."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, Record, copy_items, gil_kernel, inline, layout
from reverie.substrate.limits import MAX_KEY_BYTES, MAX_TOKEN_BYTES
from reverie.substrate.stream.rows import END_ID, START, UNKNOWN, WINDOW
from reverie.substrate.stream.strings import Strings, add, fetch, find, has_room
from reverie.substrate.stream.texts import EMPTY_HASH, list_item, utf8

MAX_USES = 1000  # so that a token that was once common can age out

COUNTERS = layout(
    position="i8",
    open_keys="i8",
    open_key_bytes="i8",
    max_keys="i8",
    max_key_bytes="i8",
    max_key_rows="i8",  # closed keys leave rows behind, which are swept up when there are this many
    blocked="i8",  # what must be tidied before the next event
)
NOTHING, VOCABULARY, KEY_ROWS, OPEN_KEYS = range(4)


class Tables(NamedTuple):
    counters: Array
    vocabulary: Strings
    uses: Array  # of each token, for choosing which to drop
    keys: Strings
    contexts: Array  # KEY, one for each row of `keys`; a length of 0 means closed
    staged: Array  # EVENT: those being learned now


@inline
def _text(items: int, indexes: Array, at: int) -> tuple[int, int]:
    address, size = utf8(list_item(items, indexes[at] if len(indexes) else at))
    return address, max(size, 0)


@inline
def start_context(context: Record) -> None:
    for back in range(WINDOW):
        context.window[back] = START
    context.counts = context.members = context.length = 0


@inline
def copy_context(source: Record, target: Record) -> None:
    copy_items(target.window, source.window)
    target.counts, target.members, target.length = source.counts, source.members, source.length


@inline
def advance_context(key: Record, event: Record) -> None:
    for back in range(1, WINDOW):
        key.window[back] = event.window[back - 1]
    key.window[0] = event.token
    key.length += 1
    key.counts += event.text
    unseen = np.uint64(0)
    for word in range(4):
        bit = np.uint64(1) << ((event.text >> np.uint64(32 + 6 * word)) & np.uint64(63))
        seen = np.uint64(0) if event.fresh else key.seen[word]
        unseen |= bit & ~seen
        key.seen[word] = seen | bit
    if unseen:
        key.members += event.text


@inline
def _obstacle(tables: Tables, key_row: int, token_size: int, key_size: int) -> int:
    """What keeps a new token or a fresh key out. Sizes are -1 where there is nothing to add."""
    counters = tables.counters[0]
    if token_size >= 0 and not has_room(tables.vocabulary, token_size):
        return VOCABULARY
    if key_size >= 0:
        if counters.open_keys >= counters.max_keys or counters.open_key_bytes >= counters.max_key_bytes:
            return OPEN_KEYS
        if key_row < 0 and (
            tables.keys.head[0].count >= counters.max_key_rows or not has_room(tables.keys, key_size)
        ):
            return KEY_ROWS
    return NOTHING


@gil_kernel
def admit(
    tables: Tables,
    tokens: tuple[int, Array, Array],
    keys: tuple[int, Array, Array],
    first: int,
    count: int,
    learn: bool,
) -> int:
    """Stage up to `count` events, and return how many. It stops early where a table needs tidying.

    `tokens` and `keys` are `Texts`, with the address of the list. No key hashes means the unkeyed stream.
    """
    counters, keyed = tables.counters[0], len(keys[2]) > 0
    for done in range(count):
        at = first + done
        ahead = min(at + 8, len(tokens[2]) - 1)
        fetch(tables.vocabulary, tokens[2][ahead])
        fetch(tables.keys, keys[2][ahead] if keyed else EMPTY_HASH)
        token_hash, key_hash = tokens[2][at], keys[2][at] if keyed else EMPTY_HASH
        token, key_row = find(tables.vocabulary, token_hash), find(tables.keys, key_hash)
        novel, fresh = token < 0, key_row < 0 or tables.contexts[key_row].length == 0
        if novel or fresh:
            token_text, token_size = _text(tokens[0], tokens[1], at) if novel and learn else (0, -1)
            key_text, key_size = _text(keys[0], keys[1], at) if fresh and keyed else (0, 0 if fresh else -1)
            token_size, key_size = min(token_size, MAX_TOKEN_BYTES), min(key_size, MAX_KEY_BYTES)
            counters.blocked = _obstacle(tables, key_row, token_size, key_size)
            if counters.blocked:
                return done
            if novel:
                token = add(tables.vocabulary, token_hash, token_text, token_size) if learn else UNKNOWN
                tables.uses[token] = 0
            if fresh:
                key_row = add(tables.keys, key_hash, key_text, key_size) if key_row < 0 else key_row
                start_context(tables.contexts[key_row])
                counters.open_keys += 1
                counters.open_key_bytes += key_size
        if learn:
            tables.uses[token] = min(tables.uses[token] + 1, MAX_USES)

        key, event = tables.contexts[key_row], tables.staged[done]
        copy_context(key, event)
        event.token, event.text, event.key, event.key_row = token, token_hash, key_hash, key_row
        event.novel, event.fresh = novel, fresh
        key.last_position = counters.position
        counters.position += 1
        if token == END_ID:
            key.length = 0
            counters.open_keys -= 1
            counters.open_key_bytes -= tables.keys.rows[key_row].size
        else:
            advance_context(key, event)
    return count


@gil_kernel
def stage_key(tables: Tables, key_hash: Hash) -> bool:
    """Stage what a key's next token would see. Returns whether the key is fresh."""
    event, key_row = tables.staged[0], find(tables.keys, key_hash)
    event.key, event.key_row = key_hash, max(key_row, 0)
    event.fresh = key_row < 0 or tables.contexts[key_row].length == 0
    if event.fresh:
        start_context(event)
    else:
        copy_context(tables.contexts[key_row], event)
    return bool(event.fresh)


@gil_kernel
def stage_context(tables: Tables, hashes: Array) -> None:
    """Stage the recent past of no key in particular. An END in it shows where the sequence started."""
    event, key = tables.staged[0], tables.contexts[len(tables.contexts) - 1]  # a spare row
    started = False
    for back in range(WINDOW):
        key.window[back] = UNKNOWN
    for at in range(len(hashes)):
        copy_context(key, event)
        event.token, event.text = max(find(tables.vocabulary, hashes[at]), UNKNOWN), hashes[at]
        event.fresh = key.length == 0
        if event.token == END_ID:
            start_context(key)
            started = True
        else:
            advance_context(key, event)
    copy_context(key, event)
    event.key = 0
    if not started:
        event.counts, event.members, event.length = 0, 0, -1
