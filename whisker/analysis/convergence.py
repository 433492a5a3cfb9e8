"""Whether two models' top layers converge while their middle layers diverge, as Zhuang et al. (2017) found.

Each network's layers are cut into thirds, in their order. The claim is that the middle thirds of two models lie further
apart than those of their seeds do, and by more than their top thirds do. That is the test of `neuro.compare_groups`,
with the top thirds as its control.
"""

from collections.abc import Sequence

import neuro
from whisker.analysis.evaluation import Evaluation
from whisker.analysis.model_pairs import ModelPair, rows_by_model, tested_pairs
from whisker.analysis.models import NamedRun
from whisker.analysis.rdm_space import Space
from whisker.report.content import Section, Table, listed, p_text

THIRDS = ("early", "middle", "top")
MIDDLE, TOP = 1, 2
MOST_TOLD = 3  # pairs of models that get a sentence each


def middle_against_top(space: Space, seeds: Sequence[NamedRun], level: float, seed: int) -> list[ModelPair]:
    """The test of every pair of models. Its ``p_beyond_control`` is that of the claim."""
    return tested_pairs(space.among(seeds, MIDDLE), space.among(seeds, TOP), rows_by_model(seeds), level, seed)


def add_convergence(
    evaluation: Evaluation, seeds: Sequence[NamedRun], trained: Space, untrained: Space | None, section: Section
) -> None:
    """Add the test for the pairs of models that have enough seeds, beside the same networks untrained."""
    spaces = {"trained": trained} if untrained is None else {"trained": trained, "untrained": untrained}
    seeds = [seed for seed in seeds if all(len(space.of(seed)) >= len(THIRDS) for space in spaces.values())]
    groups, level = rows_by_model(seeds), evaluation.level
    if len(groups) < 2:
        return
    tests = {state: middle_against_top(space, seeds, level, evaluation.seed) for state, space in spaces.items()}
    testable = [number for number, pair in enumerate(tests["trained"]) if pair.testable]
    if not testable:
        return
    rows = []
    for state, space in spaces.items():
        by_third = [space.among(seeds, third) for third in range(len(THIRDS))]
        for pair in (tests[state][number] for number in testable):
            first, second = (groups[model] for model in pair.models)
            thirds = [neuro.compare_groups(distances, first, second, permutations=1) for distances in by_third]
            means = [mean for test in thirds for mean in (test.between, test.within)]
            rows.append([*pair.models, state, *means, pair.p_beyond_control])
            section.metrics[f"representations/{' vs '.join(pair.models)}/p_convergence_{state}"] = pair.p_beyond_control
    if len(testable) <= MOST_TOLD:
        for number in testable:
            control = tests["untrained"][number] if "untrained" in tests else None
            section.findings.append(_finding(tests["trained"][number], control, level))
    columns = {"model_a": "", "model_b": "", "networks": ""}
    columns |= {f"{third}_{kind}": ".3f" for third in THIRDS for kind in ("between", "within")}
    caption = (
        "The distance between two models, and between seeds of one, for each third of their layers. p is for the "
        "middle layers differing by more than seeds do, and by more than the top layers do. It has Holm's correction."
    )
    section.items.append(Table("convergence", "Middle against top layers", caption, columns | {"p": "p"}, rows))


def _finding(trained: ModelPair, untrained: ModelPair | None, level: float) -> str:
    layers, p = f"The middle layers of {listed(trained.models)}", p_text(trained.p_beyond_control)
    if not trained.p_beyond_control <= level:
        return f"{layers} are not shown to differ more than their top layers do ({p})."
    finding = f"{layers} differ more than their top layers do ({p})."
    if untrained is None:
        return f"{finding} There are no RDMs of the untrained networks, which might do the same."
    if untrained.p_beyond_control <= level:
        return f"{finding} So do those of the untrained networks ({p_text(untrained.p_beyond_control)})."
    return (
        f"{finding} In the untrained networks that is not seen ({p_text(untrained.p_beyond_control)}), though the two "
        "results were not tested against each other."
    )
