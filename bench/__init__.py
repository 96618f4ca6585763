"""Times Runnel beside its peers. `./dev bench --help` lists the suites."""
