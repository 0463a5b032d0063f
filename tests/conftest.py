import os
import signal
import subprocess
import uuid
from contextlib import suppress

import pytest
from hypothesis import settings
from sqlalchemy import create_engine, make_url
from threadpoolctl import threadpool_limits

from support import Server, eventually, listens
from triage import Workspace
from triage.service.process import tune_process

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    tune_process()
    # On inputs this small, further threads only spin. Nor would their pool survive a fork.
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    threadpool_limits(1)


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    for name in ("TRIAGE_WORKSPACE", "TRIAGE_DATABASE_URL", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("triage.committee.voter.FIRST_BACKOFF", 0.01)


@pytest.fixture
def server():
    with Server() as running:
        yield running
        running.shutdown()


@pytest.fixture
def open_workspace(tmp_path):
    """Opens the test's workspace under a config. Unless that has [memory], nothing is drawn."""
    opened = []

    def open_with(config=""):
        folder = tmp_path / "workspace"
        folder.mkdir(exist_ok=True)
        quiet = "" if "[memory]" in config else "\n[memory]\nspot_checks_per_day = 0\n"
        (folder / "triage.toml").write_text(config + quiet)
        opened.append(Workspace(folder))
        return opened[-1]

    yield open_with
    for workspace in opened:
        workspace.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database(request, monkeypatch):
    if request.param == "sqlite":
        yield
        return
    if not (url := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("TEST_POSTGRES_URL is not set")
    name, engine = f"test_{uuid.uuid4().hex}", create_engine(url, isolation_level="AUTOCOMMIT")
    monkeypatch.setenv(
        "TRIAGE_DATABASE_URL", make_url(url).set(database=name).render_as_string(False)
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def workspace(any_database, open_workspace):
    return open_workspace()


@pytest.fixture
def start(tmp_path):
    """Starts a process that lasts until the test ends. Given a port, it waits for that."""
    (tmp_path / "memory.py").write_text("raise SystemExit('the wrong memory')")
    processes = []

    def start_process(*command, port=None, **options):
        with (tmp_path / "log").open("a") as log:
            arguments = [*map(str, command), *(["--port", str(port)] if port else [])]
            process = subprocess.Popen(
                arguments, cwd=tmp_path, stdout=log, stderr=log, start_new_session=True, **options
            )
        processes.append(process)
        eventually(lambda: not port or process.poll() is not None or listens(port))
        assert process.poll() is None, (tmp_path / "log").read_text()
        return process

    yield start_process
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if processes:
        print((tmp_path / "log").read_text())
