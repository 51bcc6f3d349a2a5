"""Where candidates are built and timed: on this machine, on a board, or on a cluster."""

from togi.tune.runners.interface import Build, Heat, Outcome, Runner, Times, Trial, TrialError

__all__ = ["Build", "Heat", "Outcome", "Runner", "Times", "Trial", "TrialError"]
