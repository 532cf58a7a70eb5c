"""Prints a JUnit or YAML file as JSON, so that the tests see it through a parser that is not cufo's."""

import json
import sys
from pathlib import Path

from junitparser import JUnitXml, TestCase
from ruamel.yaml import YAML


def case(test: TestCase) -> dict[str, object]:
    result = next(iter(test.result), None)
    return {
        "name": f"{test.classname}/{test.name}",
        "verdict": type(result).__name__ if result is not None else "Passed",
        "message": result.message if result is not None else None,
        "text": result.text if result is not None else None,
        "output": test.system_out,
        "error": test.system_err,
    }


def read(path: Path) -> object:
    if path.suffix != ".xml":
        return YAML(typ="safe").load(path)
    suites = JUnitXml.fromfile(str(path))
    return {
        "counts": [suites.tests, suites.failures, suites.errors, suites.skipped],
        "cases": [case(test) for suite in suites for test in suite],
    }


json.dump(read(Path(sys.argv[1])), sys.stdout)
