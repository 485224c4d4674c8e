"""Fits forests with XGBoost, and compiles them for the core."""
