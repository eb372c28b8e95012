"""The one exception for mistakes in input, and its usual wording."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in what the user gave. The message names the place, the value and the fix."""


def unknown_name(kind: str, name: object, known: Iterable[str], *, place: str = "") -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = list(known)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    prefix = f"{place}: " if place else ""
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"{prefix}unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(names)}.")
