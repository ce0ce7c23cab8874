"""The estimators as users import them: with all that scikit-learn's base classes add, such as `score` and routing."""

from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from dtdask.learning import discriminant, dynamics, fused, neighbors, projection, svm


class _Documented(BaseEstimator):
    def __init_subclass__(cls, **options: object) -> None:
        cls.__doc__ = cls.__doc__ or cls.__bases__[0].__doc__
        super().__init_subclass__(**options)


class ChiSquareNeighbors(neighbors.ChiSquareNeighbors, ClassifierMixin, _Documented):
    pass


class FrameToFrameNeighbors(neighbors.FrameToFrameNeighbors, ClassifierMixin, _Documented):
    pass


class FusedClassifier(fused.FusedClassifier, ClassifierMixin, _Documented):
    pass


class ImpulseVote(dynamics.ImpulseVote, ClassifierMixin, _Documented):
    pass


class InvariantClassifier(dynamics.InvariantClassifier, ClassifierMixin, _Documented):
    pass


class MartinNeighbors(dynamics.MartinNeighbors, ClassifierMixin, _Documented):
    pass


class RbfSvm(svm.RbfSvm, ClassifierMixin, _Documented):
    pass


class SceneDiscriminant(discriminant.SceneDiscriminant, ClassifierMixin, _Documented):
    pass


class PrincipalHistogramAnalysis(
    projection.PrincipalHistogramAnalysis, ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Documented
):
    # `set_output` wraps only the methods that a class itself defines.
    transform = projection.PrincipalHistogramAnalysis.transform
