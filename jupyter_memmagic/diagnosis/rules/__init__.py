"""One rule a module: `find(case)` yields its findings. docs/findings.md has the thresholds."""
