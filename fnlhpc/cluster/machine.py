"""The cores and memory that this process may use, under affinity masks and control groups."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def allowed_cpus() -> set[int]:
    """Return the logical processors that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cpu_quota() -> float:
    """Return the cores' worth of time that a container grants, or infinity."""
    limits = [text.split() for text in _cgroup_values("", "cpu.max")]
    quotas = _cgroup_values("cpu", "cpu.cfs_quota_us")
    periods = _cgroup_values("cpu", "cpu.cfs_period_us")
    limits += [list(pair) for pair in zip(quotas, periods, strict=True)]
    return min(
        (int(quota) / int(period) for quota, period in limits if quota.isdigit()), default=math.inf
    )


def memory_bytes() -> int:
    """Return the node's memory, or the limit of the job or container where that is lower."""
    limits = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def _cgroup_values(controller: str, name: str) -> Iterator[str]:
    """Yield a setting of our control group and of each above it. Version 2 has controller ""."""
    lines = CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                setting = CGROUP_ROOT / controller / folder / name
                if os.access(setting, os.R_OK):
                    yield setting.read_text().strip()
