"""A substrate keeps to the settings that first cut its tokens: cut another way, all would be new to it."""

from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.storage.errors import TokeniserMismatch
from reverie.substrate.storage.limits import MAX_TOKENISER_CHARACTERS

_RULES = " rules"  # a setting that ends so is a version of Reverie's own rules, and may change
_COLUMN = " column"


def changes_tokens(stored: dict[str, str] | None, settings: dict[str, str]) -> bool:
    """Whether the same input now gives other tokens, though the user's settings are as they were."""
    return any(
        name.endswith(_RULES) and settings.get(name) != version for name, version in (stored or {}).items()
    )


def check_tokeniser(stored: dict[str, str] | None, settings: dict[str, str]) -> None:
    """Refuses `settings` if they differ from the stored ones, and names each difference."""
    if not isinstance(settings, dict) or not all(
        isinstance(text, str) for text in (*settings, *settings.values())
    ):
        raise InvalidInput("tokeniser settings must map text to text")
    if sum(len(name) + len(value) for name, value in settings.items()) > MAX_TOKENISER_CHARACTERS:
        raise LimitExceeded(f"tokeniser settings may have at most {MAX_TOKENISER_CHARACTERS} characters")
    if stored is None:
        return
    # A substrate that knows no columns, as none in format 1 does, takes the first that it is given.
    names = [name for name in stored | settings if not name.endswith(_RULES)]
    knows_columns = any(name.endswith(_COLUMN) for name in stored)
    names = [name for name in names if knows_columns or not name.endswith(_COLUMN)]
    differences = [
        f"{name} was {_shown(stored.get(name))} and is now {_shown(settings.get(name))}"
        for name in names
        if stored.get(name) != settings.get(name)
    ]
    if not differences:
        return
    raise TokeniserMismatch(f"the substrate was fed with other tokeniser settings: {'; '.join(differences)}")


def _shown(value: str | None) -> str:
    return f"'{value}'" if value else "unset"
