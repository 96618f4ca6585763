import argparse
import sys
from pathlib import Path

from bench import (
    engine_suites,
    interface_suites,
    job_suite,
    key_suites,
    overload_suite,
    scale_suites,
    service_suites,
    socket_suite,
)
from bench.case import zoo
from bench.programs import BUILD
from bench.run import Run

SUITES = {
    suite.__name__: suite
    for suite in [
        engine_suites.models,
        engine_suites.public,
        engine_suites.families,
        engine_suites.quantised,
        engine_suites.cells,
        engine_suites.precision,
        engine_suites.avx2,
        engine_suites.avx2_int8,
        engine_suites.load,
        scale_suites.scale,
        job_suite.jobs,
        service_suites.service,
        service_suites.paced,
        service_suites.latency,
        overload_suite.overload,
        socket_suite.sockets,
        key_suites.keys,
        interface_suites.interfaces,
        interface_suites.command,
        interface_suites.threads,
    ]
}
QUICK_SUITES = ["models"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Times Runnel beside its peers, and checks that their outputs agree.",
        epilog="suites:\n" + "\n".join(f"  {name:12}{run.__doc__}" for name, run in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"default: {' '.join(QUICK_SUITES)}")
    add("--full", action="store_true", help="every model and stream count; alone, every suite")
    add("--models", default="", metavar="A,B", help="only these models or cells; * is a wildcard")
    add("--streams", default="", metavar="1,64", help="stream counts")
    add("--seconds", type=float, default=0.15, help="for each timing of an engine (default: 0.15)")
    add("--seed", type=int, default=2, help="for the families' sizes; 1 was used in tuning")
    add("--no-peers", action="store_true", help="time Runnel alone")
    add("--out", type=Path, default=BUILD / "bench/results", help="folder for the results as JSON")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is called {unknown.pop()}; choose from {', '.join(SUITES)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    run = Run(
        out=arguments.out,
        seconds=arguments.seconds,
        full=arguments.full,
        peers=not arguments.no_peers,
        patterns=[name for name in arguments.models.split(",") if name],
        streams=[int(count) for count in arguments.streams.split(",") if count],
        seed=arguments.seed,
    )
    run.out.mkdir(parents=True, exist_ok=True)
    if not zoo():
        print("RUNNEL_TEST_DATA names no zoo, so the bundled model stands in for its models.")
    for suite in arguments.suites or (SUITES if run.full else QUICK_SUITES):
        run.suite = suite
        SUITES[suite](run)
    return int(run.failed)


if __name__ == "__main__":
    sys.exit(main())
