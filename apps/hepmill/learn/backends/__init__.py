"""Classifier back ends: one module for each `kind` of method, listed in `registry`.

Planning imports all of them, so they import Keras, XGBoost and scikit-learn only inside functions.
"""
