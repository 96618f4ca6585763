"""Checks of what a release ships, on the real tools. Run by `./dev check`, as root."""

import os
import subprocess
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.release.browser import launch
from tests.release.support import WORK, run


@pytest.fixture(scope="session")
def debian_root():
    """A minimal Debian 12. Copy it before changing it."""
    root = WORK / "debian"
    if not root.exists():
        run("debootstrap", "--variant=minbase", "bookworm", WORK / "unfinished")
        (WORK / "unfinished").rename(root)
    return root


@pytest.fixture(scope="session")
def kubernetes_tools():
    prefix = WORK / "tools"
    if not prefix.exists():
        packages = "docker-compose etcd kubernetes-client kubernetes-helm kubernetes-server"
        run("micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", *packages.split())
    os.environ["PATH"] += f":{prefix}/bin"


@pytest.fixture(scope="module")
def start():
    """Starts a command that runs until the module's last test has ended."""
    with ExitStack() as stack:

        def start_command(*command):
            process = stack.enter_context(subprocess.Popen([str(part) for part in command]))
            stack.callback(process.kill)
            return process

        yield start_command


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """Fails the test on an exception that no script caught, or a breach of the page's policy."""
    faults = []
    with chromium.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults
