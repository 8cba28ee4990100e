"""Turns tokens and keys into events."""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, Bundle, Record, copy_items, gil_kernel, inline, layout, signed
from reverie.substrate.limits import MAX_KEY_BYTES, MAX_TOKEN_BYTES
from reverie.substrate.stream import absent
from reverie.substrate.stream.habits import ENDLESS_GAP, note_gap, note_step, start_place
from reverie.substrate.stream.rows import END_ID, HELD, SET_DEPTH, SETS, START, UNKNOWN, WINDOW
from reverie.substrate.stream.strings import Strings, add, fetch, find, has_room
from reverie.substrate.stream.texts import EMPTY_HASH, END_HASH, list_item, utf8

MAX_USES = 1000  # so that a token that was once common can age out
# A guest is a token that has an id, so that a copy slot can answer with it, but has never been learned.
GUEST = 0xFFFF  # its uses

COUNTERS = layout(
    position="i8",
    open_keys="i8",
    own_streams="i8",  # among the open keys
    open_key_bytes="i8",
    absent="i8",  # entries in use
    max_keys="i8",
    max_key_bytes="i8",
    max_key_rows="i8",  # closed keys leave rows behind, which are swept up when there are this many
    guests="i8",
    max_guests="i8",  # 0 unless the learner has a use for them
    blocked="i8",  # what must be tidied before the next event
)
NOTHING, VOCABULARY, KEY_ROWS, OPEN_KEYS = range(4)


class Tables(Bundle):
    counters: Array
    vocabulary: Strings
    uses: Array  # of each token, for choosing which to drop
    sets: Array  # for each token, a bit for each learned set that it is in
    keys: Strings
    contexts: Array  # KEY, one for each row of `keys`; a length of 0 means closed
    staged: Array  # EVENT: those being learned now
    habits: Array
    absent: Array


@inline
def _text(items: int, indexes: Array, at: int) -> tuple[int, int]:
    address, size = utf8(list_item(items, indexes[at] if len(indexes) else at))
    return address, max(size, 0)


@inline
def start_context(context: Record, filler: int) -> None:
    for back in range(WINDOW):
        context.window[back] = filler
    for place in range(HELD):
        context.held[place] = UNKNOWN
    context.counts = context.members = context.length = 0


@inline
def copy_context(source: Record, target: Record) -> None:
    copy_items(target.window, source.window)
    copy_items(target.held, source.held)
    target.counts, target.members, target.length = source.counts, source.members, source.length
    target.own_stream, target.resumed = source.own_stream, source.resumed
    if source.resumed:
        target.counts, target.members, target.length = 0, 0, -1


@inline
def keep_for_replay(event: Record, kept: Record) -> None:
    copy_items(kept.window, event.window)
    copy_items(kept.held, event.held)
    kept.counts, kept.members, kept.length = event.counts, event.members, event.length
    kept.key, kept.token, kept.surprise, kept.sure = event.key, event.token, event.surprise, event.sure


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
def hold(held: Array, token: int, sets: int) -> None:
    """Make a token the latest of each set whose bit is given."""
    for number in range(SETS if sets else 0):
        if sets >> number & 1:
            for place in range((number + 1) * SET_DEPTH - 1, number * SET_DEPTH, -1):
                held[place] = held[place - 1]
            held[number * SET_DEPTH] = token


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


@inline
def _open_key(tables: Tables, key: Record, key_hash: Hash, token_hash: Hash, source_hash: Hash) -> None:
    counters, habits = tables.counters[0], tables.habits[0]
    fate = absent.take(tables.absent, counters.absent, key_hash) if counters.absent else absent.NOT_ABSENT
    key.own_stream = key_hash in (source_hash, EMPTY_HASH)
    # A key that was ended, and now starts as keys do, is a name that is used again.
    key.resumed = fate == absent.DROPPED or (
        fate == absent.ENDED and (token_hash == END_HASH or not habits.starts[start_place(token_hash)])
    )
    if key.resumed and token_hash != END_HASH:
        habits.dropped += fate == absent.ENDED
        note_gap(habits, signed(ENDLESS_GAP))
    elif not (key.resumed or key.own_stream):
        habits.starts[start_place(token_hash)] = 1
    start_context(key, signed(UNKNOWN if key.resumed else START))
    counters.open_keys += 1
    counters.own_streams += key.own_stream


@gil_kernel
def stage_events(
    tables: Tables,
    tokens: tuple[int, Array, Array],
    keys: tuple[int, Array, Array],
    sources: Array,
    first: int,
    staged: Array,
    learn: bool,
    normal: bool,
) -> int:
    """Fill `staged` from event `first` on, and return how many. It stops early where a table needs tidying.

    `tokens` and `keys` are `Texts`, with the address of the list. No key hashes means the unkeyed stream.
    `sources` has a hash for each event, or one for all.
    """
    counters, keyed = tables.counters[0], len(keys[2]) > 0
    for done in range(len(staged)):
        at = first + done
        ahead = min(at + 8, len(tokens[2]) - 1)
        fetch(tables.vocabulary, tokens[2][ahead])
        fetch(tables.keys, keys[2][ahead] if keyed else EMPTY_HASH)
        token_hash, key_hash = tokens[2][at], keys[2][at] if keyed else EMPTY_HASH
        token, key_row = find(tables.vocabulary, token_hash), find(tables.keys, key_hash)
        unlisted, fresh = token < 0, key_row < 0 or tables.contexts[key_row].length == 0
        if unlisted or fresh:
            wanted = unlisted and (learn or counters.max_guests > 0)
            token_text, token_size = _text(tokens[0], tokens[1], at) if wanted else (0, -1)
            key_text, key_size = _text(keys[0], keys[1], at) if fresh and keyed else (0, 0 if fresh else -1)
            token_size, key_size = min(token_size, MAX_TOKEN_BYTES), min(key_size, MAX_KEY_BYTES)
            if wanted and not learn and not has_room(tables.vocabulary, token_size):
                wanted, token_size = False, -1  # no learned token makes way for a guest
            counters.blocked = _obstacle(tables, key_row, token_size, key_size)
            if wanted and not learn and counters.guests >= counters.max_guests:
                counters.blocked = VOCABULARY
            if counters.blocked:
                return done
            if wanted:
                token = add(tables.vocabulary, token_hash, token_text, token_size)
                tables.uses[token], counters.guests = GUEST, counters.guests + 1
            token = max(token, UNKNOWN)
            if fresh:
                key_row = add(tables.keys, key_hash, key_text, key_size) if key_row < 0 else key_row
                source_hash = sources[at if len(sources) > 1 else 0]
                _open_key(tables, tables.contexts[key_row], key_hash, token_hash, source_hash)
                counters.open_key_bytes += key_size
        novel = token == UNKNOWN or tables.uses[token] == GUEST
        if learn:
            counters.guests -= novel
            tables.uses[token] = 1 if novel else min(tables.uses[token] + 1, MAX_USES)

        key, event = tables.contexts[key_row], staged[done]
        copy_context(key, event)
        event.token, event.text, event.key, event.key_row = token, token_hash, key_hash, key_row
        event.novel, event.fresh = novel, fresh
        if not (fresh or key.own_stream):
            note_step(tables.habits[0], signed(key.window[0]), token == END_ID)
            if token != END_ID:  # a time-out's comes late
                note_gap(tables.habits[0], counters.position - key.last_position)
        key.last_position, key.unlearned, key.normal = counters.position, not learn, normal
        counters.position += 1
        if token == END_ID:
            key.length = 0
            counters.open_keys -= 1
            counters.own_streams -= key.own_stream
            counters.open_key_bytes -= tables.keys.rows[key_row].size
        else:
            advance_context(key, event)
            hold(key.held, token, signed(tables.sets[token]))
    return len(staged)


@gil_kernel
def stage_key(tables: Tables, key_hash: Hash) -> bool:
    """Stage what a key's next token would see. Returns whether the key is fresh."""
    event, key_row = tables.staged[0], find(tables.keys, key_hash)
    event.key, event.key_row = key_hash, max(key_row, 0)
    event.fresh = key_row < 0 or tables.contexts[key_row].length == 0
    if event.fresh:
        start_context(event, signed(START))
        event.own_stream, event.resumed = key_hash == EMPTY_HASH, False
    else:
        copy_context(tables.contexts[key_row], event)
    return bool(event.fresh)


@gil_kernel
def stage_context(tables: Tables, hashes: Array) -> None:
    """Stage the recent past of no key in particular. An END in it shows where the sequence started."""
    event, key = tables.staged[0], tables.contexts[len(tables.contexts) - 1]  # a spare row
    started = False
    start_context(key, signed(UNKNOWN))
    for at in range(len(hashes)):
        copy_context(key, event)
        event.token, event.text = max(find(tables.vocabulary, hashes[at]), UNKNOWN), hashes[at]
        event.fresh = key.length == 0
        if event.token == END_ID:
            start_context(key, signed(START))
            started = True
        else:
            advance_context(key, event)
            hold(key.held, signed(event.token), signed(tables.sets[event.token]))
    copy_context(key, event)
    event.key = 0
    if not started:
        event.counts, event.members, event.length = 0, 0, -1
