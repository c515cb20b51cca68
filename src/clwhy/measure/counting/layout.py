"""Where the instrumented kernel keeps what it counts. All positions are in 32-bit words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clwhy.analysis.accesses import Access, memory_type
from clwhy.analysis.images import Handle, ImageAccess, Sampling
from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Argument, BufferArgument, SamplerArgument, ViewArgument
from clwhy.frontend.tree import Variable
from clwhy.records.launch import Launch
from clwhy.records.source import Location

TRACING, EVERYONE, CURSOR = 0, 1, 2
SINK = 256  # stray stores land here
SINK_WORDS = 1024
ZEROS = SINK + SINK_WORDS  # and stray loads here
SAMPLE = ZEROS + SINK_WORDS
SAMPLE_SLOTS = 8191  # a prime, so that regular group numbers spread over the slots
THINNING = SAMPLE + SAMPLE_SLOTS
TALLY_ROWS = 61  # groups that run side by side add to different rows
FAULT_WORDS = 8
TRACE_ROWS = 1 << 20
_LINE_WORDS = 32
_SPARE_MAP_BYTES = 96 << 20

Site = Access | ImageAccess
Counter = tuple[Site, Variable, Sampling | None]


@dataclass(frozen=True)
class MapKey:
    """One bitmap of touched bytes."""

    variable: Variable
    stores: bool
    line: Location | None  # None: the lines share it, to save memory


@dataclass(frozen=True)
class CounterSections:
    """The parts of the bookkeeping buffer whose size depends on the kernel."""

    regions: int  # with the further counters
    places: int

    @property
    def tallies(self) -> int:
        return _whole_lines(THINNING + self.regions)

    @property
    def tally_words(self) -> int:
        return _whole_lines(4 * self.regions)

    @property
    def faults(self) -> int:
        return self.tallies + TALLY_ROWS * self.tally_words

    @property
    def group_words(self) -> int:
        """They follow the trace: two for each region of each sampled group."""
        return 2 * SAMPLE_SLOTS * self.regions

    @property
    def words(self) -> int:
        return self.faults + FAULT_WORDS * self.places


class CounterLayout:
    def __init__(
        self,
        survey: Survey,
        buffer_bytes: Mapping[str, int],
        launch: Launch,
        wave: int,
        arguments: Sequence[Argument] = (),
    ):
        """Without `arguments`, it has no room for images."""
        self.survey = survey
        self.launch = launch
        self.wave_size = wave
        self.waves_per_group = -(-launch.group_items // wave)
        self.blocks = [move for region in survey.regions for move in region.blocks]
        self.generic = [access for region in survey.regions for access in region.generic]
        self.block_sides = [side for move in self.blocks for side in move.sides]
        further = [*self.block_sides, *self.generic]
        # A place is an access with one of the objects that it may reach.
        self.places: list[tuple[Site, Variable]] = [
            (access, held) for access in [*survey.accesses, *further] for held in access.objects
        ]
        self.sizes = {
            variable: buffer_bytes[variable.name] if _is_buffer(variable) else variable.type.size
            for _, variable in self.places
        }
        self.object_numbers = {variable: number for number, variable in enumerate(self.sizes)}
        given = list(zip(survey.parameters, arguments, strict=False))
        self.images = {p: a.image for p, a in given if isinstance(a, BufferArgument) and a.image}
        self.images |= {
            p: a.over(buffer_bytes[a.buffer]) for p, a in given if isinstance(a, ViewArgument)
        }
        self._samplers = {
            p: a.settings.sampling for p, a in given if isinstance(a, SamplerArgument)
        }
        self._handles: dict[Handle, int] = {}
        # A region's count does not say which image or space a call got, or how much it copied.
        self.counters: dict[Counter, int] = {}
        for one in further:
            for variable in one.objects:
                self._add_counter((one, variable, None))
        for access in survey.images if arguments else ():
            for image in access.objects:
                self.places.append((access, image))
                self.sizes[image] = self.images[image].count * self.images[image].dtype.itemsize
                for sampling in self.samplings(access):
                    self._add_counter((access, image, sampling))
        self.place_numbers = {place: number for number, place in enumerate(self.places)}
        self.book = CounterSections(len(survey.regions) + len(self.counters), len(self.places))
        self.per_line = True
        self.maps, self.map_words = self._arrange_maps()
        if 4 * self.map_words > _SPARE_MAP_BYTES + sum(self.sizes.values()) // 4:
            self.per_line = False
            self.maps, self.map_words = self._arrange_maps()

    def event(self, place: int) -> int:
        """Trace events are the regions, then the places."""
        return self.book.regions + place

    def fault(self, site: Site, variable: Variable) -> int:
        return self.book.faults + FAULT_WORDS * self.place_numbers[site, variable]

    def samplings(self, access: ImageAccess) -> list[Sampling]:
        found = (self._samplers[s] if isinstance(s, Variable) else s for s in access.samplers)
        return list(dict.fromkeys(found))

    def handle_number(self, handle: Handle) -> int:
        """Images and samplers cannot be compared, so a number goes with each."""
        if isinstance(handle, Variable) and handle in self._samplers:
            handle = self._samplers[handle]
        return self._handles.setdefault(handle, len(self._handles))

    def space_of(self, variable: Variable) -> str:
        return "image" if variable in self.images else memory_type(variable).space

    def map_keys(self, access: Site, variable: Variable) -> list[MapKey]:
        line = self.survey.unit.location(access.node) if self.per_line else None
        directions = [False] * access.loads + [True] * access.stores
        return [MapKey(variable, stores, line) for stores in directions]

    def words_of(self, variable: Variable) -> int:
        return _whole_lines(-(-self.sizes[variable] // 32))

    def _add_counter(self, counter: Counter) -> None:
        self.counters[counter] = len(self.survey.regions) + len(self.counters)

    def _arrange_maps(self) -> tuple[dict[MapKey, int], int]:
        maps, words = {}, 0
        for key in dict.fromkeys(key for place in self.places for key in self.map_keys(*place)):
            maps[key] = words
            words += self.words_of(key.variable)
        return maps, max(words, 1)


def _is_buffer(variable: Variable) -> bool:
    return variable.type.kind == "pointer"


def _whole_lines(words: int) -> int:
    return -(-words // _LINE_WORDS) * _LINE_WORDS
