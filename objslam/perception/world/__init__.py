"""A recurrent estimator of what a hand holds, from joints, on-off contacts and poor depth."""
