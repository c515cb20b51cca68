"""The box says 109 GFLOPS, and my benchmark gets 33. Where is the rest?"""

import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import steps  # noqa: E402

BOARD, BOARD_MHZ, BENCHMARK_GFLOPS = "mali-t628-mp6", 533, 33.27
RIVALS = ("tesla-k40", "firepro-w9100", "xeon-phi-5110p")


def show_ladder(peak):
    for rung in peak["ladder"]:
        steps.beside(f"  {rung['label']:<16}{rung['gflops']:>11,.3f}  ", rung["reason"])


def board_ladder():
    steps.heading("The board, on paper: from the box down to the benchmark, in GFLOPS")
    known = ["--clock-mhz", BOARD_MHZ, "--measured", BENCHMARK_GFLOPS]
    ladder = steps.clwhy("peak", "--target", BOARD, *known, "-o", "board.json")
    show_ladder(ladder)
    first, *losses, last = ladder["ladder"]
    causes = " ".join(f"{rung['reason']} That leaves {rung['gflops']:.1f}." for rung in losses)
    return (
        f"The box's {first['gflops']:.1f} GFLOPS count every unit of every core. {causes} "
        f"The benchmark's {last['gflops']:g} is {last['reason']}"
    )


def old_driver():
    steps.heading("What the board's old driver reported")
    survey = steps.clwhy("devices", "--from", "old_driver.txt")
    device = survey["devices"][0]
    steps.say(f"{device['compute_units']} compute units at {device['clock_mhz']} MHz.")
    for anomaly in survey["oddities"]:
        steps.beside("! ", f"{anomaly['message']} {anomaly['remedy'] or ''}")


def device_ladder(flags):
    steps.heading("The device at hand, measured, in GFLOPS")
    probes = "fp32,units" if flags.quick else "fp32,units,energy"
    watts = ["--watts", flags.watts] if flags.watts else []
    command = ["peak", "--only", probes, *watts, *steps.on(flags.device), "-o", "here.json"]
    peak = steps.clwhy(*command, allow=(0, 3))
    show_ladder(peak)
    for note in peak["notes"]:
        steps.say(note)
    for missing in (*peak["failures"], *peak["skipped"]):
        steps.beside("not measured: ", f"{missing['name']}: {missing['message']}")
    steps.say(units_sentence(peak))
    return f"{speed_sentence(peak)} {units_sentence(peak)}"


def speed_sentence(peak):
    name, reached = peak["device"]["name"], peak["ceilings"]["fp32_gflops"]
    if reached is None:
        return f"The speed of {name} could not be measured."
    on_paper = [rung["gflops"] for rung in peak["ladder"] if rung["basis"] == "model"]
    if not on_paper:
        return f"{name} reaches {reached:,.1f} GFLOPS; its peak on paper is unknown."
    busy = ", beside other programs" if peak["ceilings"]["busy"] else ""
    return f"{name} reaches {reached:,.1f} of its {on_paper[0]:,.1f} GFLOPS on paper{busy}."


def units_sentence(peak):
    reported, working = peak["device"]["compute_units"], peak["ceilings"]["working_units"]
    counted = "they could not be counted" if working is None else f"timing finds {working} at work"
    return f"Its driver reports {reported} compute units, and {counted}."


def health(flags):
    steps.heading("Does it work, every time? A hang costs only the deadline")
    deadline = ["--timeout", f"{flags.timeout:g}"]
    command = ["devices", "--test", *deadline, *steps.on(flags.device)]
    found = steps.clwhy(*command, allow=(0, 3))["health"]
    for trial in found["trials"]:
        tally = f"{trial['rounds'] - trial['failures']} of {trial['rounds']} rounds passed"
        symptoms = "".join(f"; {trial['outcome']} {one['kind']}" for one in trial["symptoms"])
        told = tally + symptoms if trial["rounds"] else "not run"
        steps.beside(f"  {trial['check']:<11}{trial['case']:<26}", told)
    if found["passed"]:
        rounds = sum(trial["rounds"] for trial in found["trials"])
        return f"It passed all {rounds:,} rounds of the health test, SGEMM among them."
    faults = dict.fromkeys(
        f"{trial['check']} ({trial['outcome']} {symptom['kind']})"
        for trial in found["trials"]
        for symptom in trial["symptoms"]
    )
    (written,) = Path().glob("clwhy-health-*.md")
    report = shutil.copy(written, tempfile.gettempdir())  # the scratch folder will be removed
    return f"It FAILED the health test: {', '.join(faults)}. For the driver's makers: {report}"


def comparison():
    steps.heading("Side by side, in fp32")
    for rival in RIVALS:
        steps.clwhy("peak", "--target", rival, "-o", f"{rival}.json")
    files = ["board.json", *(f"{rival}.json" for rival in RIVALS), "here.json"]
    compared = steps.clwhy("compare", *files)
    names = [result["device"]["name"] for result in compared["results"]]
    rows = {row["name"]: row["cells"] for row in compared["figures"]}
    on_paper = ranking("On paper", names, rows["fp32.paper"])
    return f"{on_paper} {ranking('As measured', names, rows['fp32'])}"


def ranking(basis, names, cells):
    """Figures on paper and measured ones are never ranked together."""
    known = [(name, cell) for name, cell in zip(names, cells, strict=True) if cell["value"]]
    print(f"\n  {basis:<34}{'GFLOPS':>9}{'GFLOPS/W':>10}  watts")
    for name, cell in known:
        per_watt = f"{cell['per_watt']:,.1f}" if cell["per_watt"] else "-"
        watts = cell["watts_basis"] or "unknown"
        print(f"  {name:<34.33}{cell['value']:>9,.1f}{per_watt:>10}  {watts}")
    powered = [(cell["per_watt"], name) for name, cell in known if cell["per_watt"]]
    if not powered:
        return f"{basis}, no device's power is known; --watts gives that of yours."
    ranked = ", ".join(f"{name} {rate:,.1f}" for rate, name in sorted(powered, reverse=True))
    return f"{basis}, in GFLOPS for each watt, where the power is known: {ranked}."


def main():
    parser = steps.parser(__doc__)
    parser.add_argument("--watts", help="your device's power, where no meter can be read")
    parser.add_argument("--timeout", type=float, default=30, help="seconds until a step is a hang")
    flags = parser.parse_args()
    with steps.scratch_folder(HERE / "old_driver.txt"):
        board = board_ladder()
        old_driver()
        here = f"{device_ladder(flags)} {health(flags)}"
        steps.answer(board, here, comparison())


if __name__ == "__main__":
    main()
