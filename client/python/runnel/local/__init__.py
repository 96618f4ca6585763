"""Runs models in this process, on the engine of the runnel-engine wheel."""
