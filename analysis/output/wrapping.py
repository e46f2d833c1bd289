"""Text in figures: kept from being read as mathematics or TeX, and wrapped to a width."""

import itertools
import re

import matplotlib
from matplotlib.artist import Artist
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from hierfeat.analysis.output.typeset import escape_latex
from hierfeat.errors import InputError

# What can't be broken: an escaped dollar, a formula, an interval, " = ", or one character.
_ATOM = re.compile(r"\\\$|\$[^$]*\$|\[[-\d.]+, [-\d.]+\]| = |.")


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics, or hidden for a leading underscore."""
    text = "".join(x if x.isprintable() else " " for x in text).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def extent(artist: Artist) -> Bbox:
    """Return its bounding box, in inches."""
    assert artist.figure
    try:
        return artist.get_window_extent().transformed(artist.figure.dpi_scale_trans.inverted())
    except RuntimeError as error:
        if not matplotlib.rcParams["text.usetex"]:
            raise
        raise tex_error(error) from None


def tex_error(error: RuntimeError) -> InputError:
    found = re.search(r"^! (.*)", str(error), re.M)
    cause = (found[1] if found else str(error).partition("\n")[0]).rstrip(".:")
    return InputError(
        f"LaTeX can't set a figure's text: {cause}.\n"
        "Check the style's preamble and that cm-super is installed, or unset text.usetex."
    )


def _as_tex(line: str) -> str:
    parts = re.split(r"(\\\$|\$[^$]*\$)", line)
    parts[::2] = map(escape_latex, parts[::2])
    return "".join(parts)


def rewrite(text: Text, string: str) -> None:
    """Set the text to a string from `literal`, escaping it further if TeX is in use."""
    if text.get_usetex():
        if (tex := "\n".join(map(_as_tex, string.split("\n")))).isascii():
            string = tex
        else:
            text.set_usetex(False)
    text.set_text(string)


def _length(atom: str) -> int:
    return len(re.sub(r"\\[a-z]+", "x", atom).translate(dict.fromkeys(b"$^_{}"))) or 1


def _fill(line: str, most: int) -> list[str]:
    """Break after a colon if one will do, else at a space, after punctuation, or anywhere."""
    lines, atoms = [], _ATOM.findall(line)
    while sum(map(_length, atoms)) > most and len(atoms) > 1:
        lengths = itertools.accumulate(map(_length, atoms))
        ends = [i for i, length in enumerate(lengths, 1) if length <= most] or [1]
        spaces = [i for i in ends if atoms[i] == " "]
        marks = [i for i in ends if atoms[i - 1] in (" = ", *"._/=,*+")]
        colons = [i for i in spaces if atoms[i - 1] == ":" and len(atoms) - i <= most]
        end = (colons or spaces or marks or ends)[-1]
        lines.append("".join(atoms[:end]).rstrip())
        atoms = atoms[end + (atoms[end] == " ") :]
    return [*lines, "".join(atoms)]


def _fill_evenly(line: str, most: int) -> list[str]:
    """As many lines as `_fill` gives, but with no short one left over if spaces allow."""
    lines = _fill(line, most)
    if len(lines) == 1 or lines[0].endswith(":"):
        return lines
    for fewer in range(most // 2, most):
        if len(even := _fill(line, fewer)) == len(lines) and " ".join(even) == line:
            return even
    return lines


def wrap(text: Text, string: str, room: float) -> None:
    """Set the string, with its lines broken so that none is longer than `room` inches."""
    rewrite(text, string)
    lines = string.split("\n")
    most = max(sum(map(_length, _ATOM.findall(line))) for line in lines)
    while string and most > 4:
        box = extent(text)
        # Files are written at other resolutions, at which type is a little wider or narrower.
        if (length := 1.03 * (box.height if text.get_rotation() else box.width)) <= room:
            return
        most = max(min(most - 1, int(most * room / length)), 4)
        rewrite(text, "\n".join(part for line in lines for part in _fill_evenly(line, most)))
