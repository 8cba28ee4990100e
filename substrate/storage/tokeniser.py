"""A substrate keeps to the settings that first cut its tokens: cut another way, all would be new to it."""

from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.storage.errors import TokeniserMismatch
from reverie.substrate.storage.limits import MAX_TOKENISER_CHARACTERS


def check_tokeniser(stored: dict[str, str] | None, settings: dict[str, str]) -> None:
    """Refuses `settings` if they differ from the stored ones, and names each difference."""
    if not isinstance(settings, dict) or not all(
        isinstance(text, str) for text in (*settings, *settings.values())
    ):
        raise InvalidInput("tokeniser settings must map text to text")
    if sum(len(name) + len(value) for name, value in settings.items()) > MAX_TOKENISER_CHARACTERS:
        raise LimitExceeded(f"tokeniser settings may have at most {MAX_TOKENISER_CHARACTERS} characters")
    if stored is None or stored == settings:
        return
    differences = [
        f"{name} was {_shown(stored.get(name))} and is now {_shown(settings.get(name))}"
        for name in stored | settings
        if stored.get(name) != settings.get(name)
    ]
    raise TokeniserMismatch(f"the substrate was fed with other tokeniser settings: {'; '.join(differences)}")


def _shown(value: str | None) -> str:
    return f"'{value}'" if value else "unset"
