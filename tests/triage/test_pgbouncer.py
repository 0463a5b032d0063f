import os
import shutil
import threading

import pytest
from sqlalchemy import make_url

from support import distinct, eventually, free_port, listens, quick_triage

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@pytest.fixture
def pooled(any_database, start, tmp_path, monkeypatch):
    """Puts the test's database behind a PgBouncer in transaction mode."""
    if not PGBOUNCER:
        pytest.skip("pgbouncer is not installed")
    url, port = make_url(os.environ["TRIAGE_DATABASE_URL"]), free_port()
    password = f" password={url.password}" if url.password else ""
    (tmp_path / "pool.ini").write_text(
        f"[databases]\n* = host={url.host or url.query['host']} port={url.port or 5432} "
        f"user={url.username}{password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
    )
    # It refuses to run as root. Debian runs it as postgres.
    start(PGBOUNCER, *(["-u", "postgres"] if os.geteuid() == 0 else []), tmp_path / "pool.ini")
    eventually(lambda: listens(port))
    monkeypatch.setenv("TRIAGE_DATABASE_URL", f"postgresql://test@127.0.0.1:{port}/{url.database}")


pytestmark = pytest.mark.parametrize("any_database", ["postgresql"], indirect=True)


def test_two_runs_behind_pgbouncer_pay_once_and_leave_no_lock(pooled, open_workspace, server):
    workspaces = [open_workspace(server.member(runs=1)) for _ in range(2)]
    workspaces[0].add(distinct(40))
    runs = [threading.Thread(target=workspace.run) for workspace in workspaces]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert (len(server.requests), workspaces[0].totals().by_source["committee"]) == (40, 40)
    with workspaces[0].database.reading() as connection:
        locks = "SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database WHERE "
        locks += "locktype = 'advisory' AND datname = current_database()"
        assert connection.exec_driver_sql(locks).all() == []


def test_a_worker_votes_behind_pgbouncer(pooled, open_workspace, server, start, tmp_path):
    workspace = open_workspace(server.member(runs=1, concurrency=1))
    start(quick_triage(), "--workspace", workspace.folder, "worker")
    workspace.add(distinct(40))
    eventually(lambda: workspace.totals().by_source["committee"] == 40)
    assert "prepared statement" not in (tmp_path / "log").read_text()
