import pytest

from pipeline.cli import main


@pytest.fixture
def shapecluster(tmp_path, monkeypatch, capfd):
    """Runs a command in `tmp_path`, checks its exit status, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def shapecluster(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capfd.readouterr()
        assert ended.value.code == code, printed.err
        return printed

    return shapecluster
