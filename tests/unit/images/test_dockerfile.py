import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.images.dockerfile import read_dockerfile

TEXT = """\
# The toolchain
FROM --platform=linux/amd64 golang:1 AS Tools
FROM $RALPH_BASE
from tools
COPY --from=tools /go /go
COPY --chown=1:1 one.txt \\
  # a comment may stand between two lines
  sub/two.txt /opt/
ADD ["with space.txt", "/opt/"]
ADD https://files.test/tool /opt/
RUN echo $((1<<2)) café
"""


@pytest.fixture
def read(tmp_path):
    folder = tmp_path / "project"
    (folder / "sub").mkdir(parents=True)
    for name in ("one.txt", "sub/two.txt", "with space.txt", ".env", "../outside"):
        (folder / name).write_text(name)
    (folder / "link").symlink_to(".env")
    (folder / "up").symlink_to("..")

    def read(text, encoding="utf-8"):
        (folder / "Dockerfile").write_bytes(text.encode(encoding))
        return read_dockerfile(folder / "Dockerfile")

    return read


def test_the_context_holds_the_named_files_and_no_others(read):
    names = ("one.txt", "sub/two.txt", "with space.txt")
    assert read(TEXT).files == {name: name.encode() for name in names}


def test_stages_and_arguments_are_not_images_to_pull(read):
    assert read(TEXT).images == ("golang:1",)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    assert read(TEXT.replace("\n", "\r\n"), encoding) == read(TEXT)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("COPY . /app", "a folder or a pattern"),
        ("COPY sub /app", "a folder or a pattern"),
        ("COPY *.txt /app/", "a folder or a pattern"),
        ("COPY $NAME /app/", "a folder or a pattern"),
        ("COPY ../outside /app/", "not a regular file"),
        ("COPY up/outside /app/", "not a regular file"),
        ("COPY link /app/", "not a regular file"),
        ("COPY missing /app/", "not a regular file"),
        ("RUN --mount=type=cache,target=/x true", "RUN --mount needs BuildKit"),
        ("RUN <<EOF", "a here-document needs BuildKit"),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_line(read, line, cause):
    with pytest.raises(UsageError, match=f"Dockerfile:3: .*{cause}"):
        read(f"FROM base\n\n{line}\n")


def test_a_file_with_no_from_is_refused(read):
    with pytest.raises(UsageError, match="no FROM"):
        read("# empty\n")
