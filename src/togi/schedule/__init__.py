"""Chooses how each nest's loops are tiled, ordered, vectorised and shared between threads."""

from togi.schedule.default import default_schedule
from togi.schedule.schedule import Loop, Schedule
from togi.schedule.tuned import schedule_key, tuned_schedule

__all__ = ["Loop", "Schedule", "default_schedule", "schedule_key", "tuned_schedule"]
