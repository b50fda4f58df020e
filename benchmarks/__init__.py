"""ftgo's benchmarks. docs/benchmarks.md gives the method; `python -m benchmarks --help` the options."""
