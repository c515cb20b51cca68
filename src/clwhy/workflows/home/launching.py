"""What the host's code for a fix is made of, in either language."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from clwhy.frontend.tree import Variable
from clwhy.records.run import Frame
from clwhy.records.source import Location
from clwhy.trace.captures import Saved
from clwhy.transforms.host_code import function_name, wrapped
from clwhy.transforms.packaging import Package
from clwhy.transforms.preconditions import Aligned, NoAlias
from clwhy.transforms.signature import Passed, passed


@dataclass(frozen=True)
class Launcher:
    package: Package
    parameters: Sequence[Variable]
    saved: Saved
    least_items: int

    @property
    def name(self) -> str:
        return self.package.chain.original.name

    @property
    def reads_arguments(self) -> bool:
        """If not, the original kernel gets another launch, with the arguments that it has."""
        chain = self.package.chain
        tests_buffers = any(isinstance(one, Aligned | NoAlias) for one in chain.guard)
        has_leaves = any(leaf.op in ("argument", "bytes", "pixels") for leaf in chain.leaves)
        resizes = bool(chain.launch_map.local_bytes)
        return self.package.is_beside or tests_buffers or has_leaves or resizes

    @property
    def taken(self) -> Sequence[Variable]:
        return self.parameters if self.reads_arguments else ()

    @property
    def passed(self) -> list[Passed]:
        return [passed(self.package.chain, parameter) for parameter in self.taken]

    @property
    def sites(self) -> list[Frame]:
        """Of the kernel's launches. An empty frame stands for those of which nothing is known."""
        process = self.saved.process
        sites = process.launches["site"][process.launches["code"] == self.saved.kernel.id]
        stacks = (process.sites[site] for site in sorted(set(sites.tolist())))
        return [*dict.fromkeys(stack[0] if stack else Frame() for stack in stacks)]

    def fields(self, number: int, code: str) -> dict[str, object]:
        """For a template."""
        package = self.package
        has_state = bool(package.chain.launch_map.scratch or package.chain.launch_map.views)
        return {
            "number": number,
            "name": self.name,
            "kernel": package.kernel,
            "function": function_name(package),
            "code": code,
            "count": len(self.parameters),
            "state": package.kernel if has_state else None,
            "is_single": package.is_beside and not has_state,
            "least_items": self.least_items,
        }


@dataclass(frozen=True)
class Reached:
    """What a host's patch does for one fix."""

    sites: tuple[Location, ...]
    notes: tuple[str, ...]  # of the launches that it leaves


def rendered(template: str, **facts: object) -> str:
    return _templates().get_template(template).render(wrapped=wrapped, **facts)


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    return jinja2.Environment(
        loader=loader, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
