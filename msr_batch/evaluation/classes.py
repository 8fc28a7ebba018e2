"""Tell which of the labels' classes are which of the detector's."""

from collections.abc import Collection

from msr_batch.class_names import folded
from msr_batch.errors import SettingsError


def pair_classes(
    labelled: Collection[str], found: Collection[str], known: dict[int, str]
) -> tuple[dict[str, str], str | None]:
    """The detector's class for each of the labels', all folded, and a note if names did not settle that."""
    theirs, ours = set(map(folded, labelled)), set(map(folded, (*found, *known.values())))
    by_number = {str(number): folded(name) for number, name in known.items() if str(number) not in ours}
    pairs = {name: by_number.get(name, name) for name in sorted(theirs)}
    guessed = {name: own for name, own in pairs.items() if name.isdecimal() and own in ours}
    how = "by number, for want of names"
    if len(theirs) == len(ours) == 1 and ours != {*pairs.values()}:
        pairs = guessed = {min(theirs): min(ours)}
        how = "because each side has only one"
    if ours and not ours & {*pairs.values()}:
        raise SettingsError(
            f"the labels' classes ({', '.join(sorted(theirs)):.200}) are not the detector's "
            f"({', '.join(sorted(ours)):.200}); rename them, or give --class-blind"
        )
    listed = ", ".join(f"{name} is the detector's {own}" for name, own in guessed.items())
    return pairs, f"classes were matched {how}: the labels' {listed:.300}" if guessed else None
