"""Names in any script. Matplotlib's own font lacks some, such as Chinese, and would draw them as boxes."""

import hashlib
import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import groupby

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

log = logging.getLogger(__name__)

REMEDY = "Install a font that has them, such as Noto Sans for that script, and write the report again."


def give_fonts(figure: Figure) -> None:
    """Let each text of a figure fall back on installed fonts, and give a code for what none of them can draw."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    for text in texts:
        text.set_text(drawable(text.get_text()))
        fallbacks = [_family_with(character) for character in text.get_text() if not _is_in_usual_font(character)]
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, fallbacks)])))


def drawable(name: str) -> str:
    """The name, with a short code for each stretch that no installed font can draw. A stretch always has one code."""
    if name.isascii():
        return name
    stretches = [(can_be_drawn, "".join(characters)) for can_be_drawn, characters in groupby(name, _can_be_drawn)]
    return "".join(stretch if can_be_drawn else _stand_in(stretch) for can_be_drawn, stretch in stretches)


def key_to_stand_ins(names: Iterable[str]) -> list[str]:
    """A sentence that says how figures show those of the names that cannot be drawn, or nothing if all can."""
    key = [f"{drawable(name)} for {name}" for name in names if drawable(name) != name]
    if not key:
        return []
    return [f"No installed font has the characters of some names, so figures show {', '.join(key)}. {REMEDY}"]


@cache
def _stand_in(stretch: str) -> str:
    code = f"[{hashlib.sha256(stretch.encode(errors='replace')).hexdigest()[:5]}]"
    log.warning(f"No installed font has the characters {stretch!r}, so figures show {code} for them. {REMEDY}")
    return code


def _can_be_drawn(character: str) -> bool:
    return _is_in_usual_font(character) or _family_with(character) is not None


def _is_in_usual_font(character: str) -> bool:
    return character.isascii() or _has(font_manager.findfont(font_manager.FontProperties()), character)


def _has(path: str, character: str) -> bool:
    return bool(font_manager.get_font(path).get_char_index(ord(character)))


@cache
def _family_with(character: str) -> str | None:
    """The name of an installed font that has the character."""
    for path in _installed_fonts():
        with suppress(OSError, RuntimeError, NotImplementedError):  # Matplotlib cannot draw with every font
            if _has(path, character):
                return _registered(path)
    return None


@cache
def _installed_fonts() -> list[str]:
    """Their files, with plain sans-serif fonts first. Matplotlib's own list misses those installed after it."""
    ranked = []
    for path in font_manager.findSystemFonts():
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = font_manager.ttfFontProperty(font_manager.get_font(path))
            if "lastresort" not in font.name.lower().replace(" ", ""):  # which has a box for every character
                ranked.append((font.style != "normal", font.weight != 400, "Sans" not in font.name, path))
    return [path for *_, path in sorted(ranked)]


@cache
def _registered(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return font_manager.ttfFontProperty(font_manager.get_font(path)).name
