"""Each finished task leaves a record, named after all that its result depends on."""

import io
import json
import zipfile

import numpy as np

from msr_batch import storage
from msr_batch.errors import OutputError

FORMAT_VERSION = 1
Record = dict[str, np.ndarray]


class Records:
    def __init__(self, out: str) -> None:
        self.folder = f"{out}/records"

    def claim(self, outputs: list[str]) -> None:
        """Make sure that the output can be written, and that doing so destroys nobody's files."""
        marker = f"{self.folder}/format.json"
        try:
            files = storage.filesystem(marker)
            if files.exists(marker):
                if json.loads(files.cat_file(marker))["version"] > FORMAT_VERSION:
                    raise OutputError(
                        f"a newer msr-batch wrote {self.folder}; upgrade, or choose another --out"
                    )
            elif foreign := [path for path in outputs if files.exists(path)]:
                raise OutputError(f"{foreign[0]} exists and msr-batch did not write it; choose another --out")
            storage.write_bytes(marker, json.dumps({"version": FORMAT_VERSION}).encode())
        except OutputError:
            raise
        except Exception as error:  # each file system has its own
            raise OutputError(f"cannot write to {self.folder.removesuffix('/records')}: {error}") from None

    def find(self, key: str) -> Record | None:
        try:
            return self.load(key)
        except (FileNotFoundError, EOFError, zipfile.BadZipFile):  # a power cut can leave one cut short
            return None

    def load(self, key: str) -> Record:
        with np.load(io.BytesIO(storage.read_bytes(f"{self.folder}/{key}.npz"))) as arrays:
            return dict(arrays)

    def save(self, key: str, record: Record) -> None:
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **record)
        storage.write_bytes(f"{self.folder}/{key}.npz", content.getvalue())
