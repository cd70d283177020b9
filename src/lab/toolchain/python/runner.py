"""Runs pytest, and appends each test's result to the file named by AGORA_REPORT."""

import json
import os
import sys

import pytest

USAGE_ERROR = 4


class Reporter:
    def __init__(self, path):
        self.path = path
        self.statuses = {}

    def write(self, **line):
        with open(self.path, "a", encoding="utf-8") as report:
            report.write(json.dumps(line) + "\n")

    def pytest_collectreport(self, report):
        if report.failed:
            self.write(unloadable=report.nodeid)

    def pytest_runtest_logstart(self, nodeid):
        self.write(test=nodeid, status="failed")

    def pytest_runtest_logreport(self, report):
        if self.statuses.get(report.nodeid) != "failed" and (report.when == "call" or not report.passed):
            self.statuses[report.nodeid] = report.outcome

    def pytest_runtest_logfinish(self, nodeid):
        self.write(test=nodeid, status=self.statuses.get(nodeid, "failed"))


def run(*options):
    fixed = ["-q", "--tb=short", "--maxfail=0", "--continue-on-collection-errors", "--rootdir=."]
    return pytest.main([*options, *fixed, *sys.argv[1:]], plugins=[reporter])


reporter = Reporter(os.environ.pop("AGORA_REPORT"))
# The project's own options may need a plugin that is not installed.
if run() == USAGE_ERROR:
    run("-o", "addopts=")
