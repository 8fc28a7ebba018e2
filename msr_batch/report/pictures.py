"""What the report shows of a run."""

from msr_batch.report.atlas import Pictures

__all__ = ["Pictures"]
