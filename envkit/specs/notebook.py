"""Tables for a notebook. All text goes through `html_table`, which escapes it."""

from __future__ import annotations

import html
import itertools
from collections.abc import Sequence

from envkit.specs.comparison import diff
from envkit.specs.environment import EnvironmentSpec
from envkit.specs.printing import leaf_rows

# Notebooks align cells to the right, and would join the lines of a cell.
_STYLE = "text-align:left;vertical-align:top;white-space:pre-wrap"


def _cells(tag: str, row: Sequence[object]) -> str:
    # A notebook would read the text between two dollar signs as mathematics.
    texts = (html.escape(str(cell)).replace("$", "<span>$</span>") for cell in row)
    return "".join(f'<{tag} style="{_STYLE}">{text}</{tag}>' for text in texts)


def html_table(caption: str, rows: Sequence[Sequence[object]] = ()) -> str:
    """The first row is the header."""
    lines = (f"<tr>{_cells('td' if n else 'th', row)}</tr>" for n, row in enumerate(rows))
    title = f'<p style="margin-bottom:0"><b>{_cells("span", [caption])}</b></p>'
    return title + f"<table>{''.join(lines)}</table>" * bool(rows)


def layers_html(title: str, layers: Sequence[tuple[str, EnvironmentSpec]]) -> str:
    """What each layer does to the specs, innermost first, and what the agent then sees."""
    rows = [("layer", "what it does to the specs"), (layers[0][0], "the source")]
    for (_, before), (name, after) in itertools.pairwise(layers):
        rows.append((name, "\n".join(diff(before, after)) or "no change"))
    return html_table(title, rows) + html_table("The agent sees", leaf_rows(layers[-1][1]))
