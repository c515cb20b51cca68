"""What every record and every stored document has in common."""

import msgspec

SCHEMA = 1

# A document's kind is the command that makes it. The Python interface names its subclasses so.
_KINDS = {
    "CheckReport": "check",
    "Comparison": "compare",
    "Explanation": "explain",
    "OccupancyReport": "occupancy",
    "Optimization": "optimize",
    "PeakReport": "peak",
    "RunReport": "run",
    "DevicesReport": "devices",
    "Tuning": "tune",
    "Verification": "verify",
}


def _kind_of_class(name: str) -> str:
    return _KINDS.get(name, name.removesuffix("Result").lower())


class Record(msgspec.Struct, frozen=True):
    """A value that can be saved as JSON. Units are in the field names; None means unknown."""


class Document(Record, frozen=True, kw_only=True, tag_field="kind", tag=_kind_of_class):
    """A command's whole result. Its JSON names its `kind`."""

    schema: int = SCHEMA

    @classmethod
    def kind(cls) -> str:
        return str(cls.__struct_config__.tag)
