"""Gives new volumes their owner without running anything as root.

A new volume belongs to root. When a container is created, the engine copies the owner of the image's folder
to an empty volume mounted there. So an image that holds only empty folders, and a container that is
never started, do the job of `chown` in a few milliseconds.
"""

import io
import tarfile
from collections.abc import Sequence

from docker import APIClient
from docker.errors import NotFound

from ralph_sandbox.engines.docker.container import create_container, remove_container
from ralph_sandbox.engines.protocol import RUN_LABEL

REPOSITORY = "ralph-sandbox-volume"
FOLDERS = [f"volume-{number}" for number in range(8)]  # the most that one call can take


def hand_over(api: APIClient, run_id: str, volumes: Sequence[str], owner: str) -> None:
    """Leaves a volume that already holds files as it is."""
    uid, _, gid = owner.partition(":")
    image = f"{REPOSITORY}:{uid}-{gid or uid}-{len(FOLDERS)}"
    request = {
        "Image": image,
        "Cmd": ["never-started"],
        "User": owner,
        "Labels": {RUN_LABEL: run_id},
        "HostConfig": {
            "NetworkMode": "none",
            "Mounts": [
                {"Type": "volume", "Source": volume, "Target": f"/{FOLDERS[number]}"}
                for number, volume in enumerate(volumes)
            ],
        },
    }
    try:
        created = create_container(api, request)
    except NotFound:
        api.import_image_from_data(_folders(int(uid), int(gid or uid)), image)
        created = create_container(api, request)
    remove_container(api, created)


def _folders(uid: int, gid: int) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in FOLDERS:
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode, folder.uid, folder.gid = tarfile.DIRTYPE, 0o755, uid, gid
            archive.addfile(folder)
    return buffer.getvalue()
