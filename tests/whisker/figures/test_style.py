import io

import pytest
from matplotlib.colors import LogNorm
from matplotlib.text import Text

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


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_name_that_the_font_lacks_is_no_cause_for_warnings(tmp_path):
    figure, ((axes,),) = panels(1, 1, 1, 1)
    axes.set_title("椅子")
    save_figure(figure, tmp_path / "chair.png")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chair.pdf", "chair.png"]
