"""Training and evaluation. `listen` imports none of this. `docs/python.md` has an example."""

from streamemo.features import FeatureSet
from streamemo.training.corpus.loading import load_corpus
from streamemo.training.evaluation.evaluate import evaluate_method, evaluate_model
from streamemo.training.extraction.extract import extract_features
from streamemo.training.pipeline import train_model
from streamemo.training.settings import Settings
from streamemo.training.trees.ga import GaSettings, GATree
from streamemo.training.trees.svm import SvmSettings
from streamemo.training.trees.ward import WardTree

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
