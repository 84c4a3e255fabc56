"""A prompt with its tokens shaded by their saliency, in the terminal and as a page."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from colavision.reports.page import templates
from colavision.reports.terminal import printable

if TYPE_CHECKING:
    from colavision.coordinator.saliency import Saliency

_DARKEST = (245, 130, 32)
_TOKENS_NAMED = 8


class Token(NamedTuple):
    text: str
    share: float
    color: str


def print_saliency(saliency: Saliency) -> None:
    console, grid = Console(highlight=False), Table.grid(padding=(0, 2))
    grid.add_column(justify="right", style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for share, tokens in _lines(saliency):
        shaded = Text.assemble(*((printable(it.text).plain, f"#000000 on {it.color}") for it in tokens))
        grid.add_row(f"{share:.2%}", shaded)
    console.print(grid)
    top = sorted(saliency.pieces, key=lambda piece: -piece.share)[:_TOKENS_NAMED]
    strongest = ", ".join(f"{text.strip()!r} {share:.2%}" for text, share in top)
    console.print(printable(f"Strongest tokens: {strongest}"), soft_wrap=True)
    console.print(printable(f"Answer: {saliency.answer} ({saliency.probability:.2%})"), style="bold", soft_wrap=True)


def render_saliency(saliency: Saliency) -> str:
    return templates().get_template("saliency.html").render(saliency=saliency, lines=_lines(saliency))


def _lines(saliency: Saliency) -> list[tuple[float, list[Token]]]:
    """Each line's share, and its tokens. The strongest token is the darkest."""
    strongest = max(piece.share for piece in saliency.pieces) or 1
    lines: defaultdict[int, list[Token]] = defaultdict(list)
    breaks = line = 0
    for text, share in saliency.pieces:
        color = "#" + "".join(f"{round(255 - (255 - full) * share / strongest):02x}" for full in _DARKEST)
        if text.strip():  # a token that is only a line break stays with the line before it
            line = breaks + text.rstrip().count("\n")
        breaks += text.count("\n")
        lines[line].append(Token(text.replace("\n", ""), share, color))
    return [(sum(token.share for token in tokens), tokens) for tokens in lines.values()]
