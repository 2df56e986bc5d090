import os
import socket
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.engines.protocol import Exit, Mount
from tests.support.sandboxes import PATIENCE, container_states, drain, engine_under_test, eventually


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
    # Docker's listing can lag behind an exit, and a node reports one about a second late.
    eventually(lambda: "running" not in container_states(run_id), patience=60)
    container.remove()
    container.remove()
    assert container_states(run_id) == []


def test_a_new_volume_belongs_to_its_owner_and_can_be_mounted_read_only(engine, spec, run_id):
    volume = engine.ensure_volume(run_id, "data")
    # Not `stat`, which like `ls` fails on Debian's gVisor.
    writer = spec(
        "echo kept >/data/file; test -O /data && id -u", mounts=(Mount(volume, "/data", writable=True),)
    )
    assert drain(engine.start(writer))[::2] == (b"1000\n", Exit(0))
    assert engine_under_test().ensure_volume(run_id, "data") == volume  # as a resumed run does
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


def test_a_container_that_needs_no_sockets_is_as_cut_off_as_any(engine, spec):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        dial = f"import socket; print(socket.socket().connect_ex({listener.getsockname()}) != 0)"
        script = f"""python3 -c "{dial}"; grep : /proc/net/dev | grep -vc '^ *lo:'"""
        assert drain(engine.start(spec(script, sockets=False)))[0] == b"True\n0\n"


def test_what_the_engine_lacks_is_named(engine, spec, run_id):
    with pytest.raises(RalphError, match=r"(no container runtime|RuntimeClass) .absent"):
        engine.start(replace(spec("true"), runtime="absent"))
    with pytest.raises(InfrastructureError, match=r"could not start the test container|cannot get an image"):
        engine.start(replace(spec("true"), image="sha256:" + "0" * 64))
    assert container_states(run_id) == []


def test_a_command_and_its_variables_arrive_as_written(engine, spec):
    text = "$(ONE) $$ $$(ONE) é"
    written = replace(spec("", env={"ONE": "1", "TWO": text}), command=("sh", "-c", 'echo "$0|$TWO"', text))
    assert drain(engine.start(written))[0].decode() == f"{text}|{text}\n"


def test_containers_leave_no_descriptor_or_thread_behind(engine, spec):
    def cycle():
        container = engine.start(spec("cat"))
        container.remove()
        return len(list(Path("/dev/fd").iterdir()))

    threads = threading.active_count()
    before = cycle()
    assert min([cycle() for _ in range(8)][-3:]) <= before + 1  # the pool may keep a second connection
    eventually(lambda: threading.active_count() <= threads + 1)
