"""The schedule that tuning has found for a nest, and the default where it has found none."""

from togi.plan import Choices, Nest
from togi.plan.choices import key_of
from togi.schedule.default import default_schedule
from togi.schedule.legality import fault_in
from togi.schedule.schedule import Schedule
from togi.targets import Target


def schedule_key(nest: Nest, target: Target) -> str:
    return key_of("schedule", nest.axes, nest.body, nest.address, nest.output.dtype, nest.row, target.lanes)


def tuned_schedule(choices: Choices, nest: Nest, target: Target) -> Schedule:
    if choices.answers and (text := choices.answers.get(key := schedule_key(nest, target))) is not None:
        schedule = Schedule.parse(text)
        fault = fault_in(schedule, nest, target) if schedule else "it is not a schedule"
        if schedule and not fault:
            return schedule
        choices.reject(key, str(fault))
    return default_schedule(nest, target)
