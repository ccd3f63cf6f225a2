"""Runs the code of the manual and the examples, each page in a process and folder of its own."""

import code
import contextlib
import doctest
import inspect
import io
import pathlib
import re
import runpy
import shlex
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "BUILD.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
# These need the environment of `make test-engines`.
HEAVY = (
    "README.md",
    "engines.md",
    "pipelines.md",
    "09_ppo_and_deploy.py",
    "11_ppo_in_one_jit.py",
)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run_command(line, expected):
    from envkit.cli.main import main

    program, *words = shlex.split(line, comments=True)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert (program, main(words)) == ("envkit", line.endswith("# exits with 1")), line
    found = output.getvalue()
    assert doctest.OutputChecker().check_output(expected, found, FLAGS), f"$ {line}\n{found}"


def run_page(page):
    page = pathlib.Path(page)
    names = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            pathlib.Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, page.name, None, 0)
            assert runner.run(test, clear_globs=False).failed == 0
            names.update(test.globs)
        elif language == "console":
            for command in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                run_command(*command.split("\n", 1))


class Prompt(code.InteractiveConsole):
    """Python's prompt, but that it raises the errors which that only prints."""

    def showsyntaxerror(self, *_, **__):
        raise

    def showtraceback(self):
        raise


def type_page(page):
    prompt = Prompt()
    for language, _, text in BLOCK.findall(pathlib.Path(page).read_text()):
        lines = text.splitlines() if language == "python" else []
        if language == "pycon":
            typed = re.findall(r"^>>> .*(?:\n\.\.\..*)*", text, re.MULTILINE)
            lines = [line[4:] for statement in typed for line in statement.splitlines()]
        is_waiting = False
        for line in lines:
            is_waiting = prompt.push(line)
        assert not is_waiting, f"The prompt still waits for more after:\n{text}"


def succeeds(arguments, folder):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def call_in_a_process(function, page, folder):
    # By -c, so that the page's code is not imported again by a worker process.
    program = f"import runpy, sys; runpy.run_path(sys.argv[1])['{function}'](sys.argv[2])"
    succeeds(["-c", program, __file__, page], folder)


def marked(paths):
    return [
        pytest.param(path, id=path.name, marks=[pytest.mark.engines] * (path.name in HEAVY))
        for path in paths
    ]


def has_code(page):
    return any(
        block[0] in ("python", "pycon", "console") for block in BLOCK.findall(page.read_text())
    )


@pytest.mark.extras
@pytest.mark.parametrize("page", marked(filter(has_code, PAGES)))
def test_the_code_of_a_page_runs(page, tmp_path):
    call_in_a_process("run_page", page, tmp_path)
    for tests in tmp_path.glob("*_test.py"):  # A page's own unit tests, run as it says to.
        succeeds([tests.name], tmp_path)
    for tests in tmp_path.glob("test_*.py"):
        succeeds(["-m", "pytest", tests.name], tmp_path)


@pytest.mark.extras
def test_the_tutorial_works_as_typed_at_the_prompt(tmp_path):
    call_in_a_process("type_page", ROOT / "docs" / "tutorial.md", tmp_path)


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("python\nif True:\n    x = 1\ny = 2", SyntaxError),
        ("pycon\n>>> if True:\n...     x = 1\n>>> y = 2", SyntaxError),
        ("python\nif True:\n    x = 1", AssertionError),
        ("python\n1 / 0", ZeroDivisionError),
    ],
)
def test_code_that_fails_at_the_prompt_fails_its_page(block, error, tmp_path):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(error):
        type_page(tmp_path / "page.md")


@pytest.mark.extras
@pytest.mark.parametrize("example", marked(EXAMPLES))
def test_an_example_runs(example, tmp_path):
    # Those that claim a result assert it themselves.
    assert succeeds([example], tmp_path)


def test_a_command_with_other_output_fails_its_page():
    run_command("envkit --version", "envkit ...\n")
    with pytest.raises(AssertionError, match="envkit 0"):
        run_command("envkit --version", "envkit 9\n")


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())
        if not link.startswith("api/")  # Those pages exist only in the built site.
    ]
    assert len(links) > 10
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.extras
def test_the_table_of_wrappers_is_current_and_each_has_an_example():
    table = runpy.run_path(str(ROOT / "docs" / "make_wrapper_table.py"))
    assert table["PAGE"].read_text() == table["page"](), "Run: python -m docs.make_wrapper_table"
    assert [kind for kind in table["classes"]() if ">>> " not in kind.__doc__] == []
    assert [kind for kind in table["classes"]() if "Specs: " not in kind.__doc__] == []


def unnamed_arguments(item):
    """Those that the docstring has neither in backticks nor as an entry of a section."""
    from envkit.wrappers import EnvironmentWrapper

    is_class = inspect.isclass(item)
    function = item.__init__ if is_class and not issubclass(item, tuple) else item
    known = {"self", "cls"}
    if is_class and issubclass(item, EnvironmentWrapper):
        known.add("environment")  # Every wrapper takes it first.
    text = inspect.getdoc(item) or ""
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in known
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and not re.search(rf"`{name}\b|^ +{name}:", text, re.MULTILINE)
    ]


@pytest.mark.extras
def test_every_public_docstring_names_all_its_arguments():
    entries = runpy.run_path(str(ROOT / "docs" / "public_names.py"))["entries"]()
    callables = set()
    for _, _, call, item, members in entries:
        callables |= {own for _, has_call, own in [(None, call, item), *members] if has_call}
    assert len(callables) > 200
    lacking = [
        f"{item.__module__}.{item.__qualname__}: {', '.join(names)}"
        for item in callables
        if (names := unnamed_arguments(item))
    ]
    assert not lacking, "\n".join(sorted(lacking))
