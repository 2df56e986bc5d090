"""Removes our images once they have gone unused for a month.

The engine itself keeps the record: an image in use is tagged again, which moves its `LastTagTime`. So it
holds across users, checkouts and controllers that share an engine.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from docker import APIClient
from docker.errors import APIError

from ralph_sandbox.images.builder import inspect

# Long enough to resume a run on the image that it began with, or to come back from a holiday.
KEEP_UNUSED = timedelta(days=30)
# Most starts find a fresh mark, and skip all of this.
MARK_EVERY = timedelta(days=1)
_OUR_TAG = re.compile(r"ralph-sandbox-[a-z0-9]+:([a-z]+-)?[0-9a-f]{16}")


def last_used(api: APIClient, image: str) -> datetime | None:
    """None on an engine that keeps no such time."""
    stamp = (inspect(api, image).get("Metadata") or {}).get("LastTagTime") or ""
    return datetime.fromisoformat(stamp) if stamp[:4] > "1970" else None


def mark_is_due(api: APIClient, image: str) -> bool:
    used = last_used(api, image)
    return used is not None and datetime.now(UTC) - used > MARK_EVERY


def mark_used(api: APIClient, images: Iterable[str]) -> None:
    for image in images:
        with suppress(APIError):  # a lower layer's tag, which the user may have removed
            for tag in _our_tags(inspect(api, image)["RepoTags"]):
                repository, version = tag.split(":")
                api.tag(tag, repository=repository, tag=version)


def remove_unused(api: APIClient, since: datetime, pattern: str = "ralph-sandbox-*") -> None:
    for image in api.images(filters={"reference": pattern}):
        for tag in _our_tags(image["RepoTags"]):
            with suppress(APIError):  # a container uses it, or another process has just removed it
                used = last_used(api, tag)
                if used is not None and used < since:
                    api.remove_image(tag)


def _our_tags(tags: list[str] | None) -> list[str]:
    return [tag for tag in tags or () if _OUR_TAG.fullmatch(tag)]
