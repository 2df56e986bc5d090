"""What a run has put on the disk."""

import gzip

from ralph_sandbox.store.run_dir import RunDir


def stored_text(run: RunDir) -> str:
    """Every file in the run's directory, with the compressed ones unpacked."""
    files = (path for path in run.path.rglob("*") if path.is_file())
    contents = (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files
    )
    return b"\n".join(contents).decode(errors="replace")
