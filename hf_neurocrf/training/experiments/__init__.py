"""Many runs at once: random search over settings, and comparison of configurations over seeds."""
