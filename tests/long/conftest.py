"""Whole runs that take up to an hour: `make test-long`."""

from tests.integration.conftest import engine, images
from tests.integration.runs.conftest import openai_script, ralph, repo, script

__all__ = ["engine", "images", "openai_script", "ralph", "repo", "script"]
