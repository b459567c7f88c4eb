"""Everything that can be chosen about a training run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from streamemo.errors import StreamemoError
from streamemo.features import FeatureSet
from streamemo.model.parameters import Parameters
from streamemo.training.corpus.clips import Clip, clip_groups
from streamemo.training.network.ensemble import N_UNITS
from streamemo.training.trees.estimator import TreeClassifier
from streamemo.training.trees.ga import GaSettings, GATree
from streamemo.training.trees.svm import N_SUPPORT, SvmSettings
from streamemo.training.trees.ward import CONFUSIONS, WardTree

METHODS = ("ga", "ward", "flat")
# With fewer, a tree learns the quirks of each speaker, and does better with no network.
NETWORK_CLIPS, NETWORK_SPEAKERS = 400, 8
N_SUPPORT_AFTER_NETWORK = 300  # a network leaves so few inputs that more would add only time
_ALWAYS_IN_EFFECT = (
    "network",
    "telephone",
    "augment",
    "fading",
    "borrowing",
    "baseline",
    "speech_check",
    "neutral_prior",
    "seed",
)


@dataclass(frozen=True)
class Settings:
    method: str = "ward"  # `flat` is one SVM for all emotions, for comparison in `evaluate`
    features: FeatureSet = field(default_factory=FeatureSet)
    telephone: bool = True
    augment: int = 2
    fading: float = 0.0  # the most of its strength that a clip's emotion may lose in training
    borrowing: bool = True  # whether speakers who are only ever neutral are given emotions
    network: bool | None = None  # None: if the features suit one, and there are clips enough
    n_learnt: int = 16  # features that a network gives the tree; with 0, it gives scores
    baseline: bool = True
    speech_check: bool = True
    alert: bool = True  # whether to set the threshold of its own alert
    neutral_prior: float = 0.55
    confusion: str = "worst"
    ga: GaSettings = field(default_factory=GaSettings)
    svm: SvmSettings = field(default_factory=SvmSettings)
    seed: int = 0
    parameters: Parameters = field(default_factory=Parameters)  # for the model to store

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise StreamemoError(f"unknown method {self.method!r}: use {', '.join(METHODS)}")
        if self.confusion not in CONFUSIONS:
            raise StreamemoError(f"unknown matrix {self.confusion!r}: use {', '.join(CONFUSIONS)}")
        if not 0 < self.neutral_prior < 1:
            raise StreamemoError("the neutral prior must be between 0 and 1")
        if not 0 <= self.fading < 1:
            raise StreamemoError("fading must be at least 0, and below 1")
        if not 0 <= self.n_learnt <= N_UNITS:
            raise StreamemoError(f"a network can give from 0 to {N_UNITS} learnt features")
        if not (0 <= self.augment <= 50 and 0 <= self.seed < 2**32):
            raise StreamemoError("augment must be from 0 to 50, and the seed from 0 to 2³² - 1")

    def suited_to(self, clips: Sequence[Clip]) -> Settings:
        """These settings, with the network and the number of support vectors decided."""
        network = self.network
        if network is None:
            enough = (
                len(clips) >= NETWORK_CLIPS and clip_groups(clips).max() + 1 >= NETWORK_SPEAKERS
            )
            network = bool(enough and self.features.kind.suits_network)
        n_support = self.svm.n_support or (N_SUPPORT_AFTER_NETWORK if network else N_SUPPORT)
        return replace(self, network=network, svm=replace(self.svm, n_support=n_support))

    def trainer(self, n_jobs: int) -> TreeClassifier:
        """For inputs that have been projected already."""
        if self.method == "ga":
            return GATree(self.ga, self.svm, False, n_jobs, self.seed)
        return WardTree(self.confusion, self.svm, False, n_jobs, self.seed)

    def describe(self) -> dict[str, str]:
        """The settings that have an effect, as text."""
        flat: dict[str, object] = {
            "method": self.method,
            "features": self.features.name,
            "sample_rate": self.features.sample_rate,
        }
        flat |= {name: getattr(self, name) for name in _ALWAYS_IN_EFFECT}
        if self.network:
            flat["n_learnt"] = self.n_learnt
        if self.method == "ward":
            flat["confusion"] = self.confusion
        for name in {"ga": ("ga", "svm"), "ward": ("svm",), "flat": ()}[self.method]:
            flat |= {f"{name}.{key}": value for key, value in asdict(getattr(self, name)).items()}
        return {
            name: "auto" if value is None else str(value).lower() for name, value in flat.items()
        }
