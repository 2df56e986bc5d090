import os
import socket
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.engines.docker.attachment import Attachment
from ralph_sandbox.engines.docker.client import connect
from ralph_sandbox.engines.docker.engine import DockerEngine
from ralph_sandbox.engines.protocol import ContainerSpec, Exit, Mount
from tests.support.sandboxes import PATIENCE, RUNTIME, container_states, drain, eventually


@pytest.fixture
def spec(run_id, images):
    def make(script, **more):
        return ContainerSpec(run_id, "test", images.gateway, ("sh", "-c", script), runtime=RUNTIME, **more)

    return make


def test_bytes_pass_both_ways_at_once_and_the_exit_code_follows(engine, spec):
    data = os.urandom(12 << 20)  # more than every buffer on the way holds
    container = engine.start(spec(f"echo first >&2; head -c {len(data)}; exit 7"))
    threading.Thread(target=container.send, args=(data,)).start()
    stdout, stderr, end = drain(container)
    assert (stdout == data, stderr, end) == (True, b"first\n", Exit(7))
    container.send(b"too late")
    assert container.read(0) == Exit(7)


def test_a_container_whose_output_nobody_reads_can_be_killed_and_removed_twice(engine, spec, run_id):
    container = engine.start(spec("yes"))
    assert container.read(PATIENCE).data.startswith(b"y\n")
    container.kill()
    assert "running" not in container_states(run_id)
    container.remove()
    container.remove()
    assert container_states(run_id) == []


def test_a_new_volume_belongs_to_its_owner_and_can_be_mounted_read_only(engine, spec, run_id):
    volume = engine.ensure_volume(run_id, "data", "1234:1234")
    writer = spec("echo kept >/data/file", mounts=(Mount(volume, "/data", writable=True),), user="1234:1234")
    assert drain(engine.start(writer))[2] == Exit(0)
    assert DockerEngine().ensure_volume(run_id, "data", "1234:1234") == volume  # as a resumed run does
    reader = replace(
        writer, command=("sh", "-c", "cat /data/file; rm /data/file"), mounts=(Mount(volume, "/data"),)
    )
    stdout, stderr, _ = drain(engine.start(reader))
    assert stdout == b"kept\n"
    assert b"Read-only file system" in stderr

    assert run_id in engine.run_ids()
    engine.remove_volume(run_id, "data")  # which the two exited containers still pin
    assert not engine.has_volume(run_id, "data")
    assert run_id not in engine.run_ids()


def test_volumes_that_are_made_together_each_get_their_own_owner(engine, spec, run_id):
    owners = {"one": "1234:1234", "two": "1000:1000", "three": "1234:1234"}
    for purpose, name in engine.ensure_volumes(run_id, owners).items():
        writer = spec(": >/data/file", mounts=(Mount(name, "/data", writable=True),), user=owners[purpose])
        assert drain(engine.start(writer))[2] == Exit(0)


def test_a_container_that_needs_no_sockets_is_as_cut_off_as_any(engine, spec):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        dial = f"import socket; print(socket.socket().connect_ex({listener.getsockname()}) != 0)"
        script = f"""python3 -c "{dial}"; grep : /proc/net/dev | grep -vc '^ *lo:'"""
        assert drain(engine.start(spec(script, sockets=False)))[0] == b"True\n0\n"


def test_files_written_to_a_mounted_tree_belong_to_its_owner(engine, spec, tmp_path):
    mounts = (Mount(tmp_path, "/tree", writable=True),)
    drain(engine.start(spec("touch /tree/new", mounts=mounts, user=engine.user_owning(tmp_path))))
    assert (tmp_path / "new").stat().st_uid == tmp_path.stat().st_uid


@pytest.mark.parametrize("step", ["create_container_from_config", "attach_socket", "start"])
def test_a_start_that_is_interrupted_leaves_nothing(spec, run_id, step):
    client = connect()
    real = getattr(client.api, step)

    def interrupted(*arguments):
        made = real(*arguments)
        if step == "attach_socket":
            Attachment(made).close()
        raise KeyboardInterrupt

    setattr(client.api, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        DockerEngine(lambda: client).start(spec("sleep 600"))
    assert container_states(run_id) == []


@pytest.mark.parametrize(
    ("dropped", "named"),
    [
        (("Memory", "MemorySwap"), "the memory limit"),
        (("CpuQuota",), "the CPU limit"),
        (("PidsLimit",), "the process limit"),
        (("ReadonlyRootfs",), "the read-only root"),
        (("CapDrop",), "the removal of capabilities"),
        (("SecurityOpt",), "no-new-privileges"),
        (("NetworkMode",), "the network mode"),
        (("Init",), "the init process"),
        (("Mounts",), "a read-only mount"),
        (("User",), "the user"),
    ],
)
def test_a_container_never_starts_if_the_engine_ignored_part_of_the_lockdown(
    spec, run_id, tmp_path, dropped, named
):
    client = connect()
    create = client.api.create_container_from_config

    def careless(request, name):
        for key in dropped:
            del (request if key in request else request["HostConfig"])[key]
        return create(request, name)

    client.api.create_container_from_config = careless
    client.api.start = lambda *_: pytest.fail("It was started.")
    with pytest.raises(InfrastructureError, match=f"ignored {named},"):
        DockerEngine(lambda: client).start(
            spec("true", user="1234:1234", mounts=(Mount(tmp_path, "/extra"),))
        )
    assert container_states(run_id) == []


def test_what_the_engine_lacks_is_named(engine, spec, run_id):
    with pytest.raises(UsageError, match="no container runtime 'absent'"):
        engine.start(replace(spec("true"), runtime="absent"))
    with pytest.raises(InfrastructureError, match="could not start the test container"):
        engine.start(replace(spec("true"), image="sha256:" + "0" * 64))
    assert container_states(run_id) == []


def test_containers_leave_no_descriptor_or_thread_behind(engine, spec):
    def cycle():
        container = engine.start(spec("cat"))
        container.remove()
        return len(list(Path("/dev/fd").iterdir()))

    threads = threading.active_count()
    before = cycle()
    assert min([cycle() for _ in range(8)][-3:]) <= before + 1  # the pool may keep a second connection
    eventually(lambda: threading.active_count() <= threads + 1)
