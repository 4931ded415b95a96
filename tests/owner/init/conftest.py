import tomllib

import pytest
from click.testing import CliRunner

from fumehood.owner.cli import fumehood
from harness import Site


class Repository(Site):
    def init(self, *options):
        return CliRunner().invoke(fumehood, ["init", *options], catch_exceptions=False)

    def proposed(self):
        result = self.init()
        assert result.exit_code == 0, result.output
        self.said = " ".join(result.output.split())
        return tomllib.loads((self.root / "policy.toml").read_text("utf-8"))


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Makes the current directory a repository with these files; a name alone is an empty file."""

    def make(files, *names):
        made = Repository(tmp_path / "site", files=dict.fromkeys(names, "") | files)
        monkeypatch.chdir(made.root)
        return made

    return make
