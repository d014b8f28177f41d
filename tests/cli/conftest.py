import pytest
from click.testing import CliRunner

from separatrix._cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, stdin=None):
        result = CliRunner().invoke(main, line.split(), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run
