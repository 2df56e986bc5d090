import pytest

from ralph_sandbox.tasks.load import load_task


@pytest.fixture
def root(tmp_path):
    (path := tmp_path / "my repo").mkdir()
    return path


@pytest.fixture
def load_with_warnings(root):
    """Writes `files` into the repo, and returns what `load_task` does."""

    def write_and_load(files, task=None, cwd=".", **options):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_task(root, root / cwd, task, **options)

    return write_and_load


@pytest.fixture
def load(load_with_warnings):
    return lambda *args, **options: load_with_warnings(*args, **options)[0]


@pytest.fixture
def warnings_of(load_with_warnings):
    return lambda *args, **options: load_with_warnings(*args, **options)[1]
