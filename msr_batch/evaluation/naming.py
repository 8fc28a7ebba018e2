"""Tell which image a label file names."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from msr_batch import storage
from msr_batch.class_names import folded


class ImageIndex:
    """Finds an image by its name less the ending, in any letter case; among equals, by the folders above."""

    def __init__(self, images: Sequence[tuple[str, str]]) -> None:
        """From each one's name and location."""
        self._locations, self._by_stem = [location for _, location in images], defaultdict(list)
        for number, (name, _) in enumerate(images):
            self._by_stem[storage.name_of(folded(name)).stem].append(number)

    def find(self, names: list[str]) -> int | None:
        for path in (storage.name_of(folded(name)) for name in names):
            if numbers := self._by_stem.get(path.stem) or self._by_stem.get(path.name):
                own = [storage.name_of(folded(self._locations[number])) for number in numbers]
                likeness = [len({*path.parts} & {*each.parts}) for each in own]
                if likeness.count(max(likeness)) > 1:
                    raise ValueError(f"{path.name} may be any of {len(numbers)} images of that name")
                return numbers[int(np.argmax(likeness))]
        return None
