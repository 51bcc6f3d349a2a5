"""How many cores this process may keep busy."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_HIERARCHIES = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores in the affinity mask, or fewer under a container's CPU quota.

    A fractional quota rounds down: a thread beyond it gets the whole process throttled.
    """
    if sys.platform == "win32":
        from togi.host.windows import allowed_cores

        return allowed_cores()
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [quota for group in _control_groups() if (quota := _quota(group))]
    return max(1, int(min([allowed, *quotas])))


def _control_groups() -> Iterator[Path]:
    """The folder of each CPU control group that holds this process, however far above it.

    Some may not exist: a container often has its own group mounted as the root.
    """
    try:
        memberships = os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):  # version 2 names no controller
            group = Path(path.lstrip("/"))
            yield from (_HIERARCHIES / controllers / folder for folder in (group, *group.parents))


def _quota(group: Path) -> float | None:
    """In cores. No limit is spelled "max" in version 2 and -1 in version 1."""
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = (int(word) for file in files for word in (group / file).read_text().split())
        except (OSError, ValueError):
            continue
        if quota > 0 and period > 0:
            return quota / period
    return None
