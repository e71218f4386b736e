"""The jobs on one run or data set, as functions that return values and never print or exit."""
