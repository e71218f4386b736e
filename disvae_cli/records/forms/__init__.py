"""The kinds of data. A form says how raw items became a model's, so that new data is treated the same way."""
