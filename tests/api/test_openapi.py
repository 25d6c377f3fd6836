"""Schemathesis, against the service's own document."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.deployment import Deployment, tiny_spec

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "ignored_auth",
]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_no_server_error_and_no_answer_outside_the_document(tmp_path, either_cluster):
    # Boundary values are tried on PostgreSQL, which refuses more of them than SQLite does.
    phases = "coverage,fuzzing" if either_cluster else "fuzzing"
    with Deployment(tmp_path, either_cluster).serve() as deployment:
        worker = deployment.worker("w")
        deployment.client.submit(tiny_spec()).wait()
        worker.stop()
        command = [Path(sys.executable).with_name("schemathesis"), "run"]
        command += [f"{deployment.url}/openapi.json", "--checks", ",".join(CHECKS)]
        command += ["--header", f"Authorization: Bearer {deployment.token}"]
        command += ["--seed", "1", "--max-examples", "10", "--phases", phases]
        command += ["--suppress-health-check", "all", "--request-timeout", "120"]
        # A queued job's stream never ends; test_history.py covers this route.
        command += ["--exclude-operation-id", "stream_events"]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode == 0, result.stdout[-8000:]
        assert "Traceback" not in deployment.api.output()
