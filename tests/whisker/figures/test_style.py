import io
import re
import zlib

import numpy as np
import pytest
from fontTools import subset
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib import TTFont
from matplotlib import font_manager
from matplotlib.colors import LogNorm
from matplotlib.text import Text

from whisker.figures import fonts
from whisker.figures.performance import confusion_figure
from whisker.figures.style import panels, save_figure, styled


def test_log_axes_show_numbers_and_names_stay_text():
    @styled
    def draw():
        figure, ((lines, image),) = panels(1, 2, 2)
        lines.loglog([2, 5], [0.01, 100])
        lines.set_title(r"$5 \nonsense$")
        figure.colorbar(image.imshow([[1, 1000]], norm=LogNorm()))
        return figure

    figure = draw()
    styled(figure.savefig)(io.BytesIO())
    texts = {text.get_text() for text in figure.findobj(Text)}
    assert {"0.01", "3", "1000"} <= texts and [text for text in texts if "$" in text] == [figure.axes[0].get_title()]


@pytest.fixture
def font_folder(tmp_path, monkeypatch):
    """An empty folder that stands for all the fonts of the machine."""
    (tmp_path / "fonts").mkdir()
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, (tmp_path / "fonts").iterdir())))
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    caches = (fonts._installed_fonts, fonts._family_with, fonts._stand_in, fonts._registered)
    for cached in caches:
        cached.cache_clear()
    yield tmp_path / "fonts"
    for cached in caches:
        cached.cache_clear()


def write_font(path, characters):
    """A font in which each of these characters is a triangle."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 900))
    pen.lineTo((1000, 0))
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "triangle"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "triangle"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "triangle": pen.glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "triangle"], (1000, 0)))
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular", "psName": "Triangles"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)


def saved_names(names, path):
    figure = confusion_figure(np.eye(len(names)), names, [])
    figure.axes[0].set_title(names[0])
    save_figure(figure, path)
    return [label.get_text() for label in figure.axes[0].get_yticklabels()], figure.axes[0].get_title()


@pytest.mark.filterwarnings("error::UserWarning")  # Matplotlib warns of every box that it draws
def test_an_installed_font_draws_the_characters_that_the_usual_one_lacks(font_folder, tmp_path, caplog):
    write_font(font_folder / "triangles.ttf", "椅子桌")
    (font_folder / "broken.ttf").write_text("not a font")
    names = ["椅子", "桌子 2", "stół"]
    assert saved_names(names, tmp_path / "names.png") == (names, "椅子")
    assert b"Triangles" in (tmp_path / "names.pdf").read_bytes()
    assert not fonts.key_to_stand_ins(names) and "No installed font" not in caplog.text


@pytest.mark.filterwarnings("error::UserWarning")
def test_without_such_a_font_names_get_codes_and_a_key(font_folder, tmp_path, caplog):
    names = ["椅子", "桌子 2", "stół"]
    (chair, table, polish), title = saved_names(names, tmp_path / "names.png")
    assert chair == title != table[:-2] and (chair + table).isascii() and table.endswith(" 2") and polish == "stół"
    assert f"figures show {chair} for 椅子, {table} for 桌子 2. Install a font" in fonts.key_to_stand_ins(names)[0]
    assert caplog.text.count("No installed font") == 2


def test_a_pdf_holds_the_outlines_of_its_letters_and_no_rules_for_placing_them(tmp_path):
    usual = subset.Options
    saved_names(["chair", "table"], tmp_path / "names.png")
    streams = re.findall(rb"/Length1 .*?stream\n(.*?)endstream", (tmp_path / "names.pdf").read_bytes(), re.DOTALL)
    (font,) = (TTFont(io.BytesIO(zlib.decompress(stream))) for stream in streams)
    assert all(font["glyf"][letter].numberOfContours for letter in "chair") and "GPOS" not in font
    assert subset.Options is usual
