"""Plain records that the packages above pass to each other: numpy only."""
