"""Engines on which no run can work are named by their cause. The signs are from their users' reports."""

import pytest

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.engines.docker.requirements import explain_missing_controllers, require_usable

HEALTHY = {
    "DockerRootDir": "/var/lib/docker",
    "SecurityOptions": ["name=apparmor", "name=seccomp,profile=builtin", "name=cgroupns"],
    "CgroupVersion": "2",
    "CgroupDriver": "systemd",
    **dict.fromkeys(("CpuCfsQuota", "MemoryLimit", "PidsLimit"), True),
}
SNAP = {"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}
ROOTLESS = {"SecurityOptions": ["name=rootless"]}
NO_CPU = {**ROOTLESS, "CpuCfsQuota": False}


@pytest.mark.parametrize(
    ("signs", "words"),
    [
        (SNAP, "snap.*no-new-privileges.*snap remove docker"),
        ({"SecurityOptions": ["name=seccomp,profile=default", "name=userns"]}, "userns-remap.*DOCKER_HOST"),
        (NO_CPU, r"controllers: cpu\..*Delegate=cpu"),
        ({**NO_CPU, "CgroupVersion": "1", "CgroupDriver": "none"}, "needs cgroup v2"),
        ({**NO_CPU, "CgroupDriver": "none"}, "dbus-user-session"),
        ({"MemoryLimit": False}, r"controllers: memory\..*kernel"),
    ],
)
def test_an_unfit_engine_is_refused_with_its_cause_and_cure(signs, words):
    with pytest.raises(InfrastructureError, match=words):
        require_usable(HEALTHY | signs)


@pytest.mark.parametrize(
    "signs", [{}, ROOTLESS, {**SNAP, "SecurityOptions": None}, {**NO_CPU, "BuildahVersion": "1"}]
)
def test_an_engine_that_may_work_is_left_to_try(signs):
    assert require_usable(HEALTHY | signs) is None


@pytest.mark.parametrize(
    ("said", "cure"),
    [
        ("opening file `cpu.max` for writing: Permission denied", "Delegate=cpu"),
        ("crun: controller `cpu` is not available under /sys/fs/cgroup", "Delegate=cpu"),
        ("No such image", "The usual step."),
    ],
)
def test_a_start_that_fails_for_want_of_a_controller_gets_the_cure(said, cure):
    with pytest.raises(InfrastructureError) as caught, explain_missing_controllers(HEALTHY | ROOTLESS):
        raise InfrastructureError(said, "The usual step.")
    assert cure in caught.value.next_step
