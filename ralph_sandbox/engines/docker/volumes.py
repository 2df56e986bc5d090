"""Gives new volumes their owner without running anything as root.

A new volume belongs to root. When a container is created, the engine copies the owner of the image's folder
to an empty volume mounted there. So an image that holds only empty folders, and a container that is
never started, do the job of `chown` in a few milliseconds.
"""

from collections.abc import Sequence

from docker import APIClient
from docker.errors import NotFound

from ralph_sandbox.engines.docker.container import create_container, remove_container
from ralph_sandbox.engines.docker.images import tar_archive
from ralph_sandbox.engines.protocol import RUN_LABEL

REPOSITORY = "ralph-sandbox-volume"
FOLDERS = [f"volume-{number}" for number in range(8)]  # the most that one call can take


def set_owner(api: APIClient, run_id: str, volumes: Sequence[str], owner: str) -> None:
    """Makes `owner` the owner of each empty volume. A volume that holds files is not changed."""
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
        folders = {f"{folder}/": b"" for folder in FOLDERS}
        api.import_image_from_data(tar_archive(folders, int(uid), int(gid or uid)), image)
        created = create_container(api, request)
    remove_container(api, created)
