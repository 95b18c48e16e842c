"""Classifier training and scoring."""
