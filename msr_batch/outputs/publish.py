"""Write a run's files."""

from msr_batch import storage
from msr_batch.errors import OutputError, explained
from msr_batch.output_folder.manifest import Manifest
from msr_batch.output_folder.names import EXPORTS, RUN
from msr_batch.output_folder.replacing import replacing
from msr_batch.report.pictures import Pictures
from msr_batch.report.result import Result
from msr_batch.search.outcome import Outcome
from msr_batch.search.state import Search

_SCENE_COLUMNS = ("source", "status", "detections", "share_searched", "audit_missed", "flagged", "error")


def publish(search: Search, outcome: Outcome, pictures: Pictures) -> Result:
    from msr_batch.detections.formats import write_table
    from msr_batch.detections.parquet import write_detections, write_searched
    from msr_batch.outputs.exports import write_formats
    from msr_batch.outputs.summary import profile_of, summarise
    from msr_batch.report.page import to_html

    request, out, scenes = search.request, search.request.job.out, search.request.job.scenes
    with explained(OutputError, f"cannot write to {out}"):
        # Also those of an earlier run or export, which would otherwise be stale.
        earlier = set(Manifest.read(out).outputs) & set(storage.list_folder(out))
        asked = request.settings.format
        formats = {name: file for name, file in EXPORTS.items() if name in asked or file in earlier}
        with replacing(out, [*RUN, *formats.values()]) as new:
            write_detections(f"{new.folder}/detections.parquet", outcome.detections, scenes, request.labels)
            write_searched(f"{new.folder}/searched.parquet", outcome.searched, scenes)
            (new.folder / "profile").write_bytes(profile_of(search).to_bytes())
            report = summarise(search, outcome)
            draft = Result(request.settings.out, report, str(new.folder))
            rows = ([scene.get(name) for name in _SCENE_COLUMNS] for scene in report["scenes"])
            write_table(new.folder / "scenes.csv", _SCENE_COLUMNS, rows)
            write_formats(draft, {name: f"{new.folder}/{file}" for name, file in formats.items()}, scenes)
            (new.folder / "overview.jpg").write_bytes(pictures.overview(outcome.detections, outcome.searched))
            report["notes"] += new.notes()
            page = to_html(report, pictures, outcome.detections, outcome.searched, request.labels)
            (new.folder / "report.html").write_bytes(page.encode())
            (new.folder / "report.json").write_bytes(draft.to_json().encode())
    return Result(request.settings.out, report, out)
