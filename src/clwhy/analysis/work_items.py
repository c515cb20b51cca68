"""What get_global_id and its kin can return in one launch."""

from clwhy.analysis.intervals import Interval
from clwhy.records.launch import Launch, in_three


def work_item_ranges(launch: Launch, dimension: int) -> dict[str, Interval]:
    """By the function's name. Those that depend on a group size need the launch to have one."""
    items, first = in_three(launch.global_size)[dimension], launch.origin[dimension]
    ranges = {
        "get_global_id": Interval(first, first + items - 1),
        "get_global_size": Interval.of(items),
        "get_global_offset": Interval.of(first),
    }
    if launch.local_size:
        side = in_three(launch.local_size)[dimension]
        groups = -(-items // side)
        ranges |= {
            "get_local_id": Interval(0, side - 1),
            "get_local_size": Interval.of(side),
            "get_group_id": Interval(0, groups - 1),
            "get_num_groups": Interval.of(groups),
        }
    return ranges
