import pytest

from envkit.cli.main import main


@pytest.mark.parametrize("command", ["run", "check", "inspect", "play", "list", "episodes"])
def test_help_says_what_a_name_may_be_where_there_is_one(command, capsys):
    assert main([command, "--help"]) == 0
    usage, rest = capsys.readouterr().out.split("\n", 1)
    forms = ("SUITE:TASK", "RECIPE:TASK", ".yaml", "MODULE:FACTORY")
    assert [form in rest for form in forms] == [" NAME" in usage] * 4
