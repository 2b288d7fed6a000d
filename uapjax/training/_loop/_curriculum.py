"""A task that changes its samples and its loss in the course of a run."""

import abc
from collections.abc import Mapping
from typing import NamedTuple

from jaxtyping import PyTree

from ._recipe import Augment
from ._step import Objective


class Exercise(NamedTuple):
    """What the steps are taken on; each is as for a `Task`."""

    samples: PyTree
    objective: Objective
    augment: Augment | None


class AbstractCurriculum(abc.ABC):
    """From the middle of a run on, it looks at each validated model and may set a new lesson.

    A lesson is some numbers by name, so that a checkpoint can hold it. The first is empty, and
    stands for the task as it was given. The last is the result's `figures`, and only models
    from that lesson can be the result.
    """

    @abc.abstractmethod
    def revised(self, model: PyTree, lesson: Mapping[str, float]) -> Mapping[str, float]:
        """The lesson to go on with, which may be the present one."""

    @abc.abstractmethod
    def exercise(self, lesson: Mapping[str, float]) -> Exercise:
        """What a lesson that is not empty trains on."""
