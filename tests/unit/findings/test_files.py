import pytest

from ralph_sandbox.findings.files import as_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_no_encoding_or_stray_byte_hides_text_from_the_review(encoding):
    assert "password = 12345678\n" in as_text("café\npassword = 12345678\nend\n".encode(encoding) + b"\xff")
