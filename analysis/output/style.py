"""How series look: one colour and name for each trainer everywhere."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.colors import to_hex

from hierfeat.analysis.output.labels import curves_label, group_label
from hierfeat.analysis.output.pages import current_page, is_changed
from hierfeat.analysis.output.wrapping import literal
from hierfeat.analysis.tables.curves import Curves, group_name
from hierfeat.cells.options import Look, catalogue

# Paul Tol's bright colours, for groups that have none of their own.
OTHER_COLOURS = ("#4477AA", "#EE6677", "#228833", "#CCBB44", "#66CCEE", "#AA3377", "#777777")
MARKERS = "os^DvPX<>ph*"


@dataclass(frozen=True)
class Style:
    label: str  # safe to hand to matplotlib
    colour: str
    marker: str
    linestyle: str


def _own_colours() -> list[str]:
    """Return the colour cycle of the user's style, if it sets one."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    return [to_hex(colour) for colour in cycle] if is_changed("axes.prop_cycle") else []


def nth_look(index: int) -> tuple[str, str]:
    """The colour and marker of a series that has none of its own."""
    colours = _own_colours() or OTHER_COLOURS
    return colours[index % len(colours)], MARKERS[index % len(MARKERS)]


def shown(name: str, usual: str = "") -> str:
    """The user's label for a name, or else its usual one, or else itself."""
    return literal(current_page().labels.get(name) or usual or name)


def metric_label(metric: str) -> str:
    return shown(metric, getattr(catalogue.metrics().get(metric), "label", ""))


def trainer_style(trainer: str, *, predicted: bool = False) -> Style:
    """A trainer's fixed look. One that isn't ours gets a look that depends only on its name."""
    look = catalogue.look(trainer) or Look(trainer, *nth_look(zlib.crc32(trainer.encode())))
    suffix, line = (" (predicted)", "--") if predicted or look.predicted else ("", "-")
    return Style(shown(trainer, look.label) + suffix, look.colour, look.marker, line)


def group_styles(groups: Sequence[Curves]) -> list[Style]:
    """A distinct look for each group. Where trainers differ, each keeps its own colour."""
    trainers = [str(curves.group.get("trainer") or curves.name) for curves in groups]
    labels, own = current_page().labels, _own_colours()
    styles: list[Style] = []
    for curves, trainer in zip(groups, trainers, strict=True):
        base = trainer_style(trainer, predicted=curves.predicted)
        label, colour, marker = literal(curves_label(curves, labels)), base.colour, base.marker
        renamed = curves.name in labels or group_name(curves.group) in labels
        if catalogue.look(trainer) and "trainer" in curves.group and not renamed:
            rest = {key: value for key, value in curves.group.items() if key != "trainer"}
            label = base.label + (", " + literal(group_label(rest, labels)) if rest else "")
        if own or not catalogue.look(trainer) or len(set(trainers)) == 1:
            taken = {style.colour for style in styles}
            colour = next((x for x in own or (colour, *OTHER_COLOURS) if x not in taken), colour)
        taken = {style.marker for style in styles if style.colour == colour}
        marker = next((x for x in (marker, *MARKERS) if x not in taken), marker)
        styles.append(Style(label, colour, marker, base.linestyle))
    return styles
