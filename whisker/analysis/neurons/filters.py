"""The stimulus filters of each model."""

import numpy as np

from neuro.encoding.models import NIM, Scaffold
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.neurons.fits import FittedRun
from whisker.figures.neurons import filters_figure
from whisker.networks.neurons import PadImage
from whisker.report.content import Plot, Section
from whisker.report.files import distinct_file_names

MOST_FILTERS = 32


def analyse(evaluation: Evaluation) -> Section:
    section, models = Section("Filters"), evaluation.fits
    for model, name in distinct_file_names(models).items():
        fit = max(models[model], key=lambda fit: fit.validation)
        if not isinstance(fit.network, NIM | Scaffold):
            continue
        which, titles, filters = _filters(fit)
        caption = (
            f"{which} in run {fit.seed.name} ({fit.recording}). Red is brighter than grey and blue darker, each on its "
            "own scale. Lag 0 is the frame of the spike. A filter of an image is shown at its strongest lag."
        )
        names = None
        if isinstance(fit.network.front, PadImage) and filters.shape[2] > 1:
            filters, names = np.sqrt(np.square(filters).sum((1, 4), keepdims=True)), ("Column", "Row")
            caption = (
                f"{which} in run {fit.seed.name} ({fit.recording}): the size of each whisker's weights, over all lags "
                "and channels. Rows and columns count from the first that the filter covers."
            )
        if len(titles) > MOST_FILTERS:
            caption += f" These are the first {MOST_FILTERS} of {len(titles)}."
        figure = filters_figure(filters[:MOST_FILTERS], titles[:MOST_FILTERS], names)
        section.items.append(Plot(f"filters_{name}", f"Filters of {model}", caption, figure))
    if not section.items:
        raise NotApplicable("Stimulus filters are those of ln, nim, shared_subunits, deep_cnn and scaffold.")
    return section


def _filters(fit: FittedRun) -> tuple[str, list[str], np.ndarray]:
    network: NIM | Scaffold = fit.network
    kinds = ["E" if sign > 0 else "I" for sign in network.signs]
    if isinstance(network, Scaffold):
        titles = [f"{kind}{number}" for number, kind in enumerate(kinds, 1)]
        return (
            "The first level's excitatory (E) and inhibitory (I) units",
            titles,
            network.levels[0].weights().detach().numpy(),
        )
    filters = network.filters().detach().flatten(0, 1).numpy()
    if network.thresholds is None:
        return "Each neuron's filter", fit.summary.neurons, filters
    titles = [f"{neuron} {kind}" for neuron in fit.summary.neurons for kind in kinds]
    return "Each neuron's excitatory (E) and inhibitory (I) subunits", titles, filters
