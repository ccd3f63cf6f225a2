"""MkDocs hooks that add what is not in docs/: the top-level pages, the examples and the API."""

import ast
import inspect
import itertools
import pathlib
import re
import runpy

import griffe
from mkdocs.structure.files import File

ROOT = pathlib.Path(__file__).parents[1]
NAMES = runpy.run_path(str(ROOT / "docs" / "public_names.py"))
MODULES = ["envkit", *(f"envkit.{name}" for name in NAMES["MODULES"])]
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


def on_config(config):
    (api,) = (item["API"] for item in config.nav[-1]["Reference"] if isinstance(item, dict))
    api.extend(f"api/{module}.md" for module in MODULES)


def on_files(files, config):
    pages = {page: (ROOT / name).read_text() for name, page in TOP.items()}
    pages |= {"examples.md": _examples(), "LICENSE.txt": (ROOT / "LICENSE").read_text()}
    for page, text in (pages | dict(_api_pages())).items():
        files.append(File.generated(config, page, content=text))


def _target(link):
    """Where a link between the repository's files leads in the site."""
    link = link.removeprefix("../").removeprefix("docs/")
    if found := re.fullmatch(r"examples(?:/(\w+)\.py)?", link):
        return "examples.md" + (f"#{found[1]}" if found[1] else "")
    return {**TOP, "LICENSE": "LICENSE.txt"}.get(link, link)


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "wrappers.md":
        page.meta["hide"] = ["toc"]  # Its table needs the room.
    if page.file.src_uri == "reference.md":
        markdown = re.sub(r"^\| (`(\S+)`)", r"| [\1](api/\2.md)", markdown, flags=re.MULTILINE)
    markdown = markdown.replace("\n<BLANKLINE>\n", "\n\n")
    return re.sub(r"\]\(([^)#:\s]+)", lambda link: f"]({_target(link[1])}", markdown)
