"""The launch succeeded, and half my work-items never ran. Why, and what runs everywhere?"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import steps  # noqa: E402

WIDTH, ROWS, REGISTERS, LOCAL_MEMORY = 256, 2, 33, "21K"
GROUP = f"{WIDTH},{ROWS}"
OTHER_TARGETS = ("gtx-1070", "uhd-630")


def occupancy(targets, group, local_memory=LOCAL_MEMORY):
    uses = ["--local", group, "--registers", REGISTERS, "--local-memory", local_memory]
    where = [word for target in targets for word in ("--target", target)]
    return steps.clwhy("occupancy", *uses, *where)["targets"]


def limits(card):
    steps.heading("What the card's clinfo text says")
    survey = steps.clwhy("devices", "--target", card)
    device = survey["devices"][0]
    steps.say(f"{device['name']}: groups of up to {device['max_work_group_size']}.")
    for anomaly in survey["oddities"]:
        steps.beside("! ", anomaly["message"])


def legality(card):
    steps.heading("Which launches are legal there, and why not?")
    (asked,) = occupancy([card], GROUP)
    steps.beside("  ", verdict(asked))
    for group, local_memory in (("512,1", LOCAL_MEMORY), ("128,4", LOCAL_MEMORY), (256, "40K")):
        (other,) = occupancy([card], group, local_memory)
        steps.beside("  ", verdict(other))
    return f"Groups of {WIDTH}x{ROWS} on {asked['target']}? {verdict(asked)}"


def verdict(launch):
    broken = " ".join(f"{rule['rule']} {rule['remedy']}" for rule in launch["broken_rules"])
    word = {True: "Legal.", False: "Illegal.", None: "Not certain."}[launch["legal"]]
    return f"{word} {broken}".strip()


def waves(targets):
    steps.heading("How many waves fit, on each card that the source must serve?")
    tables = []
    for group, local_memory in ((256, LOCAL_MEMORY), (512, LOCAL_MEMORY), (256, "27.5K")):
        tables.append(occupancy(targets, group, local_memory))
        for launch in tables[-1]:
            illegal = "; illegal" if launch["legal"] is False else ""
            steps.beside(f"  {launch['target']:<34.33}", waves_words(launch) + illegal)
    small, large, _ = (table[0] for table in tables)
    return (
        f"With {REGISTERS} registers and {LOCAL_MEMORY} of local memory there, groups of 256 give "
        f"{waves_words(small)}; groups of 512 give {waves_words(large)}. {portable(tables[0])}"
    )


def waves_words(launch):
    found = launch["occupancy"]
    if found["waves_per_simd"] is None:
        return "waves that no model can count"
    limiter = found["limited_by"].replace("-", " ")
    return f"{found['waves_per_simd']:g} waves per SIMD, limited by {limiter}"


def portable(launches):
    legal = [
        {row["work_items"] for row in launch["group_sizes"] if not row["broken"]}
        for launch in launches
    ]
    everywhere = set.intersection(*legal)
    if not everywhere:
        return f"No group is known to be legal on all {len(launches)} cards."
    return (
        f"Of the sizes tried, the largest that breaks no known limit of the {len(launches)} cards "
        f"is {max(everywhere)}."
    )


def check_coverage(device, width, rows):
    """The kernel's own ids, set against those of the launch."""
    sizes = ["--global", f"{width * 64},{rows * 8}", "--local", f"{width},{rows}"]
    macros = [f"-DWIDTH={width}", f"-DROWS={rows}"]
    no_extras = ["--budget", 0, "--cpu", "none"]
    command = ["explain", "scale.cl", *macros, *sizes, *no_extras, *steps.on(device)]
    result = steps.clwhy(*command, allow=(0, 3))
    if "error" in result:
        sentence = f"The launch failed: {result['message']}"
    else:
        name = result["device"]["name"]
        sentence = f"On {name}, in groups of {width}x{rows}: {attendance(result)}"
    steps.say(sentence)
    return result, sentence


def attendance(result):
    errors = [finding for finding in result["findings"] if finding["severity"] == "error"]
    if errors:
        return " ".join(f"{e['id']}. {e['message']} {e['advice'] or ''}".strip() for e in errors)
    if result["coverage"] is None:
        return "whether every work-item ran is unknown."
    return f"all {result['coverage']['expected']:,} work-items ran, each exactly once."


def proof(device):
    steps.heading("Does every work-item run on the device at hand?")
    result, sentence = check_coverage(device, WIDTH, ROWS)
    if not any(finding["severity"] == "error" for finding in result.get("findings", ())):
        return sentence
    largest = min(WIDTH, result["device"]["max_work_group_size"])
    return f"{sentence} {check_coverage(device, largest, 1)[1]}"


def main():
    parser = steps.parser(__doc__)
    parser.add_argument(
        "--clinfo",
        type=lambda name: Path(name).resolve(),
        help="your own card's clinfo output, in place of the RX 580's",
    )
    flags = parser.parse_args()
    card = flags.clinfo or "rx580.txt"
    with steps.scratch_folder(HERE / "rx580.txt", HERE / "scale.cl"):
        limits(card)
        steps.answer(legality(card), waves([card, *OTHER_TARGETS]), proof(flags.device))


if __name__ == "__main__":
    main()
