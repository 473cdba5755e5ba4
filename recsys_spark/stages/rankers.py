"""The rankers of one view of a run, each with what fills the lists that it leaves short."""

from dataclasses import dataclass
from functools import cached_property

from recsys_spark.blocks.saving import is_saved, load
from recsys_spark.config.pipeline import BLEND, POPULAR
from recsys_spark.errors import InputError, suggest
from recsys_spark.models.base import Ranker
from recsys_spark.models.blend import Blend
from recsys_spark.models.features import Features
from recsys_spark.models.network import RATINGS
from recsys_spark.models.serving import Chain
from recsys_spark.models.signals import Signal, direct_signals, further_signals, latest_signals
from recsys_spark.stages.run import Run, View


@dataclass
class Rankers:
    run: Run
    view: View

    @cached_property
    def models(self) -> dict[str, Ranker]:
        fitted = {name: self.run.fitted(name, self.view).ranker for name in self.run.manifest.models}
        return {name: ranker for name, ranker in fitted.items() if ranker is not None}

    @cached_property
    def signals(self) -> dict[str, Signal]:
        return direct_signals(self.run.network(self.view))

    @cached_property
    def features(self) -> Features:
        network = self.run.network(self.view)
        further = further_signals(network, self.signals, self.run.manifest.inputs[RATINGS].rows)
        return Features.of(network, self.models, self.signals | further | latest_signals(network, self.models))

    def chain(self, model: str) -> Chain:
        if model == BLEND:
            if not is_saved(self.run.folder / "blend"):
                raise InputError("too few users are held out to fit the blend; remove `model` from the list")
            first: Ranker | Blend = Blend(self.features, *load(self.run.folder / "blend", self.run.engine))
        elif model in self.models:
            first = self.models[model]
        else:
            raise InputError(f"the model '{model}' makes no lists in this run; {suggest(model, self.models)}")
        if model == POPULAR:
            return {POPULAR: first}
        taken = {model, POPULAR}
        fallbacks = {f"{name}: relation" if name in taken else name: each.ranker for name, each in self.signals.items()}
        return {model: first, **fallbacks, POPULAR: self.models[POPULAR]}
