"""What tuning has measured and settled, kept as JSON Lines. Reading it needs no compiler."""

from togi.records.record import Record
from togi.records.store import RecordFile

__all__ = ["Record", "RecordFile"]
