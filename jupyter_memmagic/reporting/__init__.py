"""The sums, re-runs and exports of `%memreport`. The drawing is in `views`."""
