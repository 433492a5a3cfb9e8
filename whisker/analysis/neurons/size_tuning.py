"""The size tuning that the scaffold predicts, and which level's inhibition makes it."""

import numpy as np

from neuro.encoding.size_tuning import size_tuning
from neuro.rsa.moments import defined_mean
from whisker.analysis.evaluation import Evaluation, NotApplicable
from whisker.analysis.neurons.fits import best_of_each_recording, signed_rank
from whisker.analysis.neurons.scaffolds import scaffolds_of
from whisker.figures.scaffold import size_figure
from whisker.report.content import Plot, Section, Table, counted, p_text

TUNED = 0.1
"""The suppression index from which a neuron counts as tuned for size."""
SEGMENTS = 40


def analyse(evaluation: Evaluation) -> Section:
    model, fits = next(iter(scaffolds_of(evaluation).items()))
    fits = [fit for fit in best_of_each_recording(fits) if np.prod(fit.network.population.shape[:2]) > 1]
    if not fits:
        raise NotApplicable("Size tuning needs a stimulus with a spatial axis.")
    tunings = [size_tuning(fit.network, fit.stimulus[:: len(fit.stimulus) // SEGMENTS or 1]) for fit in fits]
    neurons = [neuron for fit in fits for neuron in fit.neurons]
    suppression = np.hstack([tuning.suppression for tuning in tunings])
    preferred = np.concatenate([tuning.preferred[0] for tuning in tunings])
    without = [*(f"level{number}" for number in range(1, len(suppression) - 1)), "any"]
    tuned = suppression[0] >= TUNED
    means = defined_mean(suppression[:, tuned])

    section = Section("Size tuning", metrics={"size_tuning/tuned_neurons": int(tuned.sum())})
    section.notes.append(
        "This is the model's prediction, and was not measured. The recording's own stimulus is shown through apertures "
        "centred on each receptive field. The suppression index is (peak − full) / (peak − blank), of mean rates."
    )
    section.findings.append(
        f"{model} predicts size tuning, a suppression index of {TUNED} or more, for {tuned.sum()} of "
        f"{counted(len(neurons), 'neuron')}."
    )
    if tuned.any():
        names = ["suppression", *(f"suppression_without/{name}" for name in without)]
        section.metrics |= {f"size_tuning/{name}": float(mean) for name, mean in zip(names, means, strict=True)}
        left = ", ".join(f"{mean:.2f} without {name}'s" for name, mean in zip(without[:-1], means[1:], strict=False))
        section.findings[0] += (
            f" Their mean index is {means[0]:.2f}. As inhibition is removed it becomes {left}, and {means[-1]:.2f} "
            "without any."
        )
        deepest = 2 + np.nan_to_num(means[2:-1], nan=np.inf).argmin()
        deeper = suppression[1, tuned] - suppression[deepest, tuned]
        p_value = float(np.minimum(signed_rank(deeper) * (len(without) - 2), 1))
        section.metrics["size_tuning/p"] = p_value
        if p_value < evaluation.level:
            more = "more" if defined_mean(deeper) > 0 else "less"
            section.findings.append(
                f"It owes {more} to level{deepest}'s inhibition than to level1's ({p_text(p_value)})."
            )
        else:
            section.findings.append("These neurons do not show that it owes more to a deeper level than to the first.")

    curves = [(tuning.widths, rates) for tuning in tunings for rates in tuning.rates.transpose(1, 0, 2)]
    strongest = np.argsort(-np.nan_to_num(suppression[0], nan=-1))[:3]
    shown = [(neurons[at].name, *curves[at]) for at in strongest]
    caption = (
        f"{model}, intact and with the inhibitory readout of each level removed in turn. Left: the most suppressed "
        "neurons, as the change from the blank response. Right: every neuron's index, and their mean as a bar."
    )
    figure = size_figure(shown, suppression, ["intact", *(f"without {name}" for name in without)])
    section.items.append(Plot("size_tuning", "Predicted size tuning", caption, figure))
    columns = {"recording": "", "neuron": "", "kind": "", "preferred_width": "d", "suppression": ".2f"}
    columns |= {f"without_{name}": ".2f" for name in without}
    rows = [
        [neuron.recording, neuron.name, neuron.kind, width, *indices]
        for neuron, width, indices in zip(neurons, preferred.tolist(), suppression.T.tolist(), strict=True)
    ]
    section.items.append(
        Table("size_tuning", "Size tuning, neuron by neuron", "Widths are in bars or pixels.", columns, rows, "folded")
    )
    return section
