"""The front end for fitted models of scikit-learn, XGBoost and LightGBM.

`translation` drives it, and `steps` finds the function for each step of a pipeline. Those read the
fitted numbers and add tensor operations for one row to a `graph`. A library is imported only once a
source of its own is given, and nothing here is needed to load or to run a model.
"""

from ringfold.estimators.translation import is_estimator, translate

__all__ = ["is_estimator", "translate"]
