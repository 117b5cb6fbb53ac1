"""The tables and the picture of models.py."""

import math
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple


class Race(NamedTuple):
    """Times are in ms, and infinite for an engine that cannot run the model."""

    case: str
    threads: int
    tenlo: float
    onnx_runtime: float
    openvino: float

    @property
    def leads(self) -> tuple[float, float]:
        return self.onnx_runtime / self.tenlo, self.openvino / self.tenlo


class Start(NamedTuple):
    """Times are in seconds, and memory in MB."""

    model: str
    cold: float
    warm: float
    peer: float
    memory: float
    peer_memory: float


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [head, *rows]]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(head) - 1), *lines[1:]])


def by_threads(races: list[Race]) -> dict[str, list[Race]]:
    counts = dict.fromkeys(race.threads for race in races)
    return {
        f"{n} thread{'s' * (n > 1)}": [race for race in races if race.threads == n] for n in counts
    }


def shown(lead: float) -> str:
    if math.isinf(lead):
        return "fails"
    return f"**{lead:.2f}**" if lead < 1 else f"{lead:.2f}"


def mean(leads: list[float]) -> float:
    return geometric_mean([lead for lead in leads if lead < math.inf] or [math.inf])


def speed_table(races: list[Race]) -> str:
    columns = by_threads(races)
    head, means, bests = ["Model and input"], ["Geometric mean"], ["Over the faster peer"]
    for name, own in columns.items():
        head += [f"{name}, ms", "Times ONNX Runtime", "Times OpenVINO"]
        means += ["", *(shown(mean([race.leads[peer] for race in own])) for peer in (0, 1))]
        bests += ["", shown(mean([min(race.leads) for race in own])), ""]
    rows = []
    for same in zip(*columns.values(), strict=True):
        rows.append([same[0].case])
        for race in same:
            rows[-1] += [f"{race.tenlo:.3g}", *map(shown, race.leads)]
    return table(head, [*rows, means, bests])


def start_table(starts: list[Start]) -> str:
    head = ["Model", "Cold, s", "Warm, ms", "Times sooner", "Peak, MB", "ONNX Runtime's, MB"]
    rows = [
        [s.model, f"{s.cold:.1f}", f"{s.warm * 1e3:.0f}", f"{s.peer / s.warm:.1f}"]
        + [f"{s.memory:.0f}", f"{s.peer_memory:.0f}"]
        for s in starts
    ]
    return table(head, rows)


def plot(races: list[Race], path: Path) -> None:
    """Bars start at 1 on a scale of ratios, so a loss is as long as the same win."""
    from matplotlib.figure import Figure

    columns = by_threads(races)
    figure = Figure((9, 1 + 0.22 * len(races) / len(columns)), layout="constrained")
    panels = figure.subplots(1, len(columns), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (name, own) in zip(panels, columns.items(), strict=True):
        for peer, label in enumerate(["ONNX Runtime", "OpenVINO"]):
            lengths = [math.log2(race.leads[peer]) for race in own]
            places = [row - 0.2 + 0.4 * peer for row in range(len(own))]
            panel.barh(places, [x if x < math.inf else 0 for x in lengths], 0.4, label=label)
        ticks = [0.75, 1, 1.5, 2, 3, 5, 10]
        panel.set_xticks([math.log2(tick) for tick in ticks], [f"{tick:g}" for tick in ticks])
        panel.set_yticks(range(len(own)), [race.case for race in own])
        panel.set(title=name, xlabel="tenlo's speed over the peer's", ylim=(len(own), -1))
        panel.axvline(0, color="black", linewidth=1)
    panels[-1].legend(loc="upper right")
    figure.savefig(path, dpi=90)
