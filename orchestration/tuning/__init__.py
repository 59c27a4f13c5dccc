"""Ray Tune: the search space, the trial controller and sweeps."""
