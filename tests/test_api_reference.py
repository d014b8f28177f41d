import runpy
from pathlib import Path


def test_the_api_reference_is_that_of_the_docstrings():
    builder = runpy.run_path(str(Path(__file__).parent.parent / "docs" / "build_api.py"))
    assert builder["PAGE"].read_text("utf-8") == builder["page"](), "Run python docs/build_api.py."
