"""Chooses the fastest device that gives the CPU's answers, or none."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property, partial

from togi.cpu_models import compile_source
from togi.delegates.auto.allow_list import AllowList
from togi.delegates.auto.child import CrashError, HangError, in_child
from togi.delegates.auto.listing import USUAL_SECONDS, Candidate, Settings, list_devices, outcome_of, software
from togi.delegates.auto.trial import Finding, Trial
from togi.delegates.auto.verdicts import Outcome, Verdict, Verdicts
from togi.delegates.policy import Policy
from togi.delegates.registry import delegate_names
from togi.delegates.steps import CpuOptions
from togi.errors import InputError, TogiError
from togi.host import usable_cores
from togi.specialization.source import Source
from togi.targets import resolve_target

_SECONDS_FOR_A_NODE = 1.0  # Some OpenCL drivers take half of that to build a kernel.
_LEAST_SPEEDUP = 1.05  # Less is within the noise of so short a timing.

_log = logging.getLogger(__name__)


def choose(
    source: Source, policy: Policy, cpu: CpuOptions, settings: Mapping[str, Settings]
) -> tuple[str, Settings] | None:
    """The name and the settings of a delegate, or None for the CPU."""
    verdicts = Verdicts.from_environment() if cpu.cache else Verdicts(None)
    judge = _Judge(source, policy, cpu, verdicts)
    best, speedup = None, _LEAST_SPEEDUP
    for name, candidate in _candidates(policy, settings, verdicts):
        verdict = judge.verdict(name, candidate)
        if verdict and verdict.outcome is Outcome.CORRECT and verdict.speedup > speedup:
            best, speedup = (name, candidate.settings), verdict.speedup
    _log.info("auto: taking %s", best[0] if best else "the CPU")
    return best


def _candidates(
    policy: Policy, settings: Mapping[str, Settings], verdicts: Verdicts
) -> Iterator[tuple[str, Candidate]]:
    allow_list = AllowList.load(policy.trial.allow_lists)
    wanted = {name: settings.get(name, {}) for name in delegate_names() if not allow_list.ban(name)}
    seconds = min(policy.trial.seconds or USUAL_SECONDS, USUAL_SECONDS)
    for name, listing in list_devices(wanted, verdicts, seconds).items():
        if listing.failure:
            _log.debug("auto: %s is unavailable: %s", name, listing.failure)
        for candidate in listing.candidates:
            if (rule := allow_list.ruling(name, candidate.device)) and rule.denies:
                _log.info("auto: %s on %s is denied: %s", name, candidate.device.name, rule.reason)
            else:
                yield name, candidate


class _Judge:
    def __init__(self, source: Source, policy: Policy, cpu: CpuOptions, verdicts: Verdicts) -> None:
        self._source, self._policy, self._cpu, self._verdicts = source, policy, cpu, verdicts
        self._terms = {
            "model": source.digest,
            "cpu": resolve_target(cpu.target).fingerprint,
            "threads": cpu.threads or usable_cores(),
            "shapes": {name: list(map(int, shape)) for name, shape in cpu.shapes.items()},
            "rounding": cpu.rounding,
            "policy": [policy.most_subgraphs, policy.least_nodes, policy.tolerance, asdict(policy.options)],
        }

    def verdict(self, name: str, candidate: Candidate) -> Verdict | None:
        """None if it cannot be tried."""
        device, seconds = candidate.device, self._policy.trial.seconds
        question = [name, candidate.settings, device.vendor, device.name, self._terms]
        known = self._verdicts.find(question)
        if known and known.holds(software(name), device.driver, seconds or USUAL_SECONDS):
            return known
        if (trial := self._trial) is None:
            return None
        seconds = seconds or USUAL_SECONDS + _SECONDS_FOR_A_NODE * trial.nodes
        _log.info("auto: trying %s on %s", name, device.name)
        if (finding := _try(trial, name, candidate.settings, seconds)) is None:
            return None
        verdict = Verdict(
            delegate=name,
            software=software(name),
            device=device.name,
            driver=device.driver,
            model=self._source.digest,
            seconds_allowed=seconds,
            **vars(finding),
        )
        self._verdicts.keep(question, verdict)
        is_sound = verdict.outcome in (Outcome.CORRECT, Outcome.UNUSED)
        _log.log(
            logging.INFO if is_sound else logging.WARNING, "auto: %s on %s: %s", name, device.name, verdict
        )
        return verdict

    @cached_property
    def _trial(self) -> Trial | None:
        reference = compile_source(self._source, **vars(self._cpu))
        try:
            return Trial.prepare(self._source, self._policy, self._cpu, reference)
        except InputError as error:
            _log.warning(
                "auto: no delegate is tried, since no inputs can be made up for the model. %s "
                "Fix its shapes, or name a delegate.",
                error,
            )
            return None


def _try(trial: Trial, name: str, settings: Settings, seconds: float) -> Finding | None:
    try:
        with in_child(partial(trial.conduct, name, settings), seconds) as result:
            finding = result()
    except (CrashError, HangError) as error:
        return Finding(outcome_of(error), str(error))
    if isinstance(finding, TogiError):
        _log.warning("auto: %s is not tried, since a child process cannot run the model: %s", name, finding)
        return None
    return finding
