"""Training and evaluation. `listen` imports none of this. `docs/python.md` has an example."""

from streamemo.features import FeatureSet
from streamemo.training.corpus import load_corpus
from streamemo.training.evaluation import evaluate_method, evaluate_model
from streamemo.training.extraction import extract_features
from streamemo.training.ga import GaSettings, GATree
from streamemo.training.settings import Settings
from streamemo.training.svm import SvmSettings
from streamemo.training.trainer import train_model
from streamemo.training.ward import WardTree

__all__ = [
    "FeatureSet",
    "GATree",
    "GaSettings",
    "Settings",
    "SvmSettings",
    "WardTree",
    "evaluate_method",
    "evaluate_model",
    "extract_features",
    "load_corpus",
    "train_model",
]
