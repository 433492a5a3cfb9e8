"""The graph of a recurrent network, and which parts of its unrolling matter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from whisker.checks import a_list
from whisker.errors import InputError


@dataclass(frozen=True)
class Wiring:
    """``sources[i]`` lists, in rising order, the nodes that feed node ``i``.

    Nodes count from 0 here, and from 1 in configs. Every edge delays by one step. The first node reads the frames and
    the last gives the output.
    """

    sources: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, nodes: int, skips: Sequence[Sequence[int]], feedback: Sequence[Sequence[int]]) -> Wiring:
        """The chain 1→2→…, with further edges given as ``[from, to]``."""
        sources = [{node - 1} if node else set() for node in range(nodes)]
        for option, edges in (("skips", skips), ("feedback", feedback)):
            for edge in a_list(f"model.{option}", edges):
                source, target = _checked(edge, option, nodes)
                if source in sources[target]:
                    raise InputError(f"model.{option} has {list(edge)}, but the network has that edge already.")
                sources[target].add(source)
        return cls(tuple(tuple(sorted(each)) for each in sources))

    def last_steps(self, wanted: Iterable[tuple[int, int]]) -> list[int]:
        """For each node, the last step that can influence a wanted ``(node, step)``, or -1 if there is none."""
        last = [-1] * len(self.sources)
        pending = list(wanted)
        while pending:
            node, step = pending.pop()
            if step > last[node]:
                last[node] = step
                pending += [(source, step - 1) for source in self.sources[node]]
        return last

    def first_steps(self) -> list[int]:
        """For each node, the step at which the first frame arrives. Feedback never shortens its path."""
        first = [0]
        for node, sources in enumerate(self.sources[1:], start=1):
            first.append(1 + min(first[source] for source in sources if source < node))
        return first

    def blocks(self) -> list[range]:
        """The shortest runs of nodes that no feedback leaves. Each can take all its steps before the next starts."""
        blocks, start, end = [], 0, 0
        for node, sources in enumerate(self.sources):
            end = max([end, node, *sources])
            if node == end:
                blocks.append(range(start, end + 1))
                start = end + 1
        return blocks


def _checked(edge: Sequence[int], option: str, nodes: int) -> tuple[int, int]:
    if not (isinstance(edge, Sequence) and len(edge) == 2 and all(type(end) is int for end in edge)):
        raise InputError(f"model.{option} has {edge}, but an edge is a pair of node numbers, [from, to].")
    source, target = edge
    problem = None
    if not (1 <= source <= nodes and 1 <= target <= nodes):
        problem = f"the nodes are numbered 1 to {nodes}"
    elif target == 1:
        problem = "node 1 reads only the frames, whose grid is larger than that of any node"
    elif (source < target) != (option == "skips"):
        problem = f"that edge belongs in model.{'skips' if source < target else 'feedback'}"
    if problem:
        raise InputError(f"model.{option} has {list(edge)}, but {problem}.")
    return source - 1, target - 1
