"""Runs one short command in a throwaway container, and returns its output."""

from dataclasses import dataclass

from ralph_sandbox.engines.protocol import ContainerSpec, Engine, Exit, Output

ANSWER_SECONDS = 120
MAX_ANSWER_BYTES = 1 << 16


@dataclass(frozen=True)
class QueryResult:
    stdout: str
    stderr: str
    code: int | None  # None: it was killed for printing nothing for too long, or for printing too much


def query(engine: Engine, spec: ContainerSpec) -> QueryResult:
    container = engine.start(spec)
    printed = {"stdout": b"", "stderr": b""}
    try:
        while isinstance(piece := container.read(ANSWER_SECONDS), Output):
            printed[piece.stream] += piece.data
            if len(printed[piece.stream]) > MAX_ANSWER_BYTES:
                break
    finally:
        container.remove()
    stdout, stderr = (data.decode(errors="replace") for data in printed.values())
    return QueryResult(stdout, stderr, piece.code if isinstance(piece, Exit) else None)
