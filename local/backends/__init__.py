"""Classifiers over unit strings and supervectors, as estimators."""
