"""Gathers the manual, the top-level pages, the examples and the API in build/pages."""

import ast
import inspect
import itertools
import pathlib
import re
import runpy
import shutil

import griffe

ROOT = pathlib.Path(__file__).parents[1]
NAMES = runpy.run_path(str(ROOT / "docs" / "public_names.py"))
TOP = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "BUILD.md": "building.md"}


class AsShown(griffe.Extension):
    """Mends what mkdocstrings reads from the source."""

    def on_class_members(self, *, cls, **_):
        """Drops names that are set only for type checkers, which would hide inherited methods."""
        for name, member in list(cls.members.items()):
            if not member.runtime:
                cls.del_member(name)

    def on_instance(self, *, obj, **_):
        """Marks `>>>` paragraphs as code, since Markdown would take them for quotations."""
        if obj.docstring:
            example = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
            obj.docstring.value = example.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


def _examples():
    parts = ["# Examples", "These programs are in `examples/`, and the tests run them."]
    for path in sorted(ROOT.glob("examples/*.py")):
        code = path.read_text()
        parts += [f"## {path.stem}", ast.get_docstring(ast.parse(code)).split("\n\n")[0]]
        parts.append(f"```python\n{code}```")
    return "\n\n".join(parts)


def _api_pages():
    entries = list(NAMES["entries"]())
    homes = {id(item): f"{module}.{name}" for module, name, _, item, _ in entries}
    for module, own in itertools.groupby(entries, lambda entry: entry[0]):
        parts = [f"# {module}"]
        for _, name, _, item, members in own:
            if (home := homes[id(item)]) != f"{module}.{name}":
                parts.append(f"## {name}\n\nThis is [`{home}`][{home}].")
            elif not NAMES["is_ours"](item):
                parts.append(f"## {name}\n\nThis is dm_env's own.")
            else:
                shown = [member for member, _, _ in members] if inspect.isclass(item) else []
                parts.append(f"::: {home}\n    options:\n      members: {shown}")
        yield f"api/{module}.md", "\n\n".join(parts)


def _target(link):
    """Where a link between the repository's files leads in the site."""
    link = link.removeprefix("../").removeprefix("docs/")
    if found := re.fullmatch(r"examples(?:/(\w+)\.py)?", link):
        return "examples.md" + (f"#{found[1]}" if found[1] else "")
    return {**TOP, "LICENSE": "LICENSE.txt"}.get(link, link)


def _for_the_site(name, markdown):
    if name == "wrappers.md":  # Its table needs the room.
        markdown = f"---\nhide: [toc]\n---\n{markdown}"
    if name == "reference.md":
        markdown = re.sub(r"^\| (`(\S+)`)", r"| [\1](api/\2.md)", markdown, flags=re.MULTILINE)
    markdown = markdown.replace("\n<BLANKLINE>\n", "\n\n")
    return re.sub(r"\]\(([^)#:\s]+)", lambda link: f"]({_target(link[1])}", markdown)


def main(folder=ROOT / "build" / "pages"):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", folder, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    shutil.copy(ROOT / "LICENSE", folder / "LICENSE.txt")
    (folder / "api").mkdir()
    pages = {path.name: path.read_text() for path in folder.glob("*.md")}
    pages |= {page: (ROOT / name).read_text() for name, page in TOP.items()}
    for name, text in (pages | {"examples.md": _examples()} | dict(_api_pages())).items():
        (folder / name).write_text(_for_the_site(name, text))


if __name__ == "__main__":
    main()
