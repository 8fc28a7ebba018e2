"""What was among the sources that the user named, and is not searched."""

from collections import defaultdict

from msr_batch import storage
from msr_batch.locations import shown


class LeftOut:
    def __init__(self) -> None:
        self._names = defaultdict[str, set[str]](set)

    def add(self, kind: str, name: str) -> None:
        """`kind` is a noun that takes an s for its plural, such as "subfolder" or "browse image"."""
        self._names[kind].add(storage.legible(shown(name)))

    def counts(self) -> dict[str, int]:
        return {kind: len(names) for kind, names in sorted(self._names.items())}

    def notes(self) -> list[str]:
        """One line, or none."""
        kinds = [
            f"{len(names):,} {kind}{'s' * (len(names) > 1)} ({min(names)}{', ...' * (len(names) > 1)})"
            for kind, names in sorted(self._names.items())
        ]
        return [f"left out: {'; '.join(kinds)}"] if kinds else []
