"""A policy's mounts are read-only all the way down."""

import subprocess

from ralph_sandbox.engines.protocol import Mount
from tests.support.daemon import AS_ROOT
from tests.support.sandboxes import run_job, sandbox_spec


def test_nothing_below_a_read_only_mount_can_be_written(engine, images, run_id, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    for folder in (tmp_path, disk):
        folder.chmod(0o777)
    plan = sandbox_spec(run_id, images.sandbox, mounts=(Mount(tmp_path, "/extra"),))
    subprocess.run([*AS_ROOT, "mount", "-t", "tmpfs", "-o", "size=1m", "disk", disk], check=True)
    try:
        result = run_job(engine, plan, "touch /extra/new /extra/disk/new")
        assert list(tmp_path.rglob("new")) == []
    finally:
        subprocess.run([*AS_ROOT, "umount", "--lazy", disk], check=True)
    assert ["Read-only file system" in line for line in result.stderr] == [True, True]
