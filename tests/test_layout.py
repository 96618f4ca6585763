"""Includes point one way, as docs/architecture.md says."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.support.server_process import ROOT

MAY_INCLUDE = {
    "engine": set(),
    "pipeline": {"engine"},
    "formats": {"engine", "pipeline"},
    "server": {"engine", "pipeline", "formats"},
    "config": {"engine", "pipeline", "server"},
    "client": {"engine", "pipeline"},
    "cli": {"engine", "pipeline", "formats", "server", "config", "client"},
    "python": {"engine", "pipeline", "formats", "config", "cli"},
}


def includes(folder):
    for source in (ROOT / folder).rglob("*"):
        if source.suffix in (".h", ".cc"):
            for header in re.findall(r'^#include ["<](.*)[">]', source.read_text(), re.MULTILINE):
                yield source.relative_to(ROOT), Path(header)


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_those_below_it(folder):
    forbidden = MAY_INCLUDE.keys() - MAY_INCLUDE[folder] - {folder}
    assert [pair for pair in includes(folder) if pair[1].parts[0] in forbidden] == []


@pytest.mark.parametrize("folder", ["pipeline", "server/catalog", "server/scheduling"])
def test_streams_know_nothing_of_grpc(folder):
    rpc = ("grpc", "google/", "runnel/v1/", "server/rpc/")
    assert [pair for pair in includes(folder) if str(pair[1]).startswith(rpc)] == []


def test_the_servers_folders_form_no_cycle():
    def part(path):
        return "/".join(path.with_suffix("").parts[:2])

    order = TopologicalSorter()
    for source, header in includes("server"):
        if part(source) != part(header):
            order.add(part(source), part(header))
    order.prepare()
