"""A result as one page that needs no network and no script."""

from clwhy.records.base import Document
from clwhy.records.errors import InputError

KINDS = ("explain", "run", "optimize", "peak", "tune", "compare", "split")
GENERATOR = '<meta name="generator" content="clwhy'  # near the top of every page


def page(result: Document, *attached: Document, framed: bool = False) -> str:
    """A whole HTML document. A run's page also shows the `attached` explanations of its kernels.

    `framed` is for the `srcdoc` of a frame, where a link to `#line` would load the page around it.
    """
    if result.kind() not in KINDS:
        raise InputError(
            f"A result of clwhy {result.kind()} has no page. These have: {', '.join(KINDS)}."
        )
    from clwhy.report.html.rendering import render  # matplotlib takes half a second to import

    return render(f"{result.kind()}.html", result=result, attached=attached, framed=framed)
