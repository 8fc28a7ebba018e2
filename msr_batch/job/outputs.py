"""Write a run's files."""

from typing import TYPE_CHECKING

from msr_batch import storage
from msr_batch.errors import OutputError, explained
from msr_batch.job.exporting import write_formats
from msr_batch.job.ledger import claimed
from msr_batch.report.names import EXPORTS
from msr_batch.report.result import Result

if TYPE_CHECKING:
    from msr_batch.job.search import Search
    from msr_batch.job.strategy import Outcome
    from msr_batch.report.atlas import Pictures

_SCENE_COLUMNS = ("source", "status", "detections", "share_searched", "audit_missed", "flagged", "error")


def publish(search: "Search", outcome: "Outcome", pictures: "Pictures") -> Result:
    from msr_batch.detections.formats import write_table
    from msr_batch.detections.parquet import write_detections, write_searched
    from msr_batch.job.summary import profile_of, summarise
    from msr_batch.report.page import to_html

    request, out, scenes = search.request, search.job.out, search.job.scenes
    with explained(OutputError, f"cannot write to {out}"):
        # The report goes first and comes back last, so that one never stands beside another run's detections.
        storage.remove(f"{out}/report.json")
        write_detections(f"{out}/detections.parquet", outcome.detections, scenes, request.labels)
        write_searched(f"{out}/searched.parquet", outcome.searched, scenes)
        storage.write_bytes(f"{out}/profile", profile_of(request, outcome).to_bytes())
        result = Result(request.settings.out, summarise(search, outcome), out)
        with storage.writing(f"{out}/scenes.csv") as path:
            write_table(
                path,
                _SCENE_COLUMNS,
                ([scene.get(name) for name in _SCENE_COLUMNS] for scene in result.report["scenes"]),
            )
        # Also those of an earlier run or export, which would otherwise be stale.
        earlier = set(claimed(out)) & set(storage.list_folder(out))
        formats = [
            name for name, file in EXPORTS.items() if name in request.settings.format or file in earlier
        ]
        write_formats(result, {name: f"{out}/{EXPORTS[name]}" for name in formats}, scenes)
        storage.write_bytes(f"{out}/overview.jpg", pictures.overview(outcome.detections, outcome.searched))
        page = to_html(result.report, pictures, outcome.detections, outcome.searched, request.labels)
        storage.write_bytes(f"{out}/report.html", page.encode())
        storage.write_bytes(f"{out}/report.json", result.to_json().encode())
    return result
