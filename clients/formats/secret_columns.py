"""The secret rules, for the columns of a table."""

from collections.abc import Sequence
from typing import Literal

from reverie.clients.formats.key_pattern import disguise
from reverie.clients.formats.secrets import hide_secrets, holders_of_secrets, is_secret_name
from reverie.clients.formats.shortening import MASK


def hide_in_column(name: str, values: Sequence[str], role: Literal["token", "key", "attribute"]) -> list[str]:
    """A column's distinct values, in their order, without their secrets. Some may then be equal.

    Keys that are secrets stay apart, as hashes. So do attributes that are wholly an e-mail address, as those
    name who did a step.
    """
    if is_secret_name(name) and not (role == "token" and name.strip().lower() == "token"):
        return [value and (disguise(value) if role == "key" else MASK) for value in values]
    hidden = list(values)
    for at in holders_of_secrets(values):
        value, masked = values[at], hide_secrets(values[at], MASK, ordinary=True)
        is_address = role == "attribute" and masked == MASK and "@" in value
        hidden[at] = disguise(value) if masked != value and (role == "key" or is_address) else masked
    return hidden
