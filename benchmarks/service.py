"""The API and workers, as real processes on loopback."""

import asyncio
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import httpx
import numpy as np
from sqlalchemy import func, select

from benchmarks.common import TRIAGE, free_port, records, running, scratch
from benchmarks.large import varied
from triage import Workspace
from triage.pipeline.vote import consult_committee
from triage.service.upkeep import live_workers
from triage.store import chunks
from triage.store.tables import votes

INTAKE_SECONDS, ROUNDS = 60, 20


@contextmanager
def postgresql() -> Iterator[Callable[[], None]]:
    """A new cluster, named in the environment. It gives a way to crash and restart it."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    owner = "postgres" if os.getuid() == 0 else None
    with TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)

        def control(*arguments: str) -> None:
            command = [found, "-s", "-D", folder, *arguments]
            subprocess.run(command, user=owner, cwd="/", check=True)

        options = ("-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses=")
        control("init", "-o", "--auth=trust --username=bench --encoding=UTF8")
        control("start", *options)
        os.environ["TRIAGE_DATABASE_URL"] = f"postgresql://bench@/postgres?host={folder}"
        try:
            yield lambda: control("restart", "-m", "immediate", *options)
        finally:
            del os.environ["TRIAGE_DATABASE_URL"]
            control("stop", "-m", "immediate")


@contextmanager
def committee(latency: float, concurrency: int) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.server"]
    variables = os.environ | {"LATENCY": str(latency)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
        try:
            url = server.stdout.readline().strip()
            yield (
                f'max_calls_per_day = 10000000\n[[committee]]\nmodel = "openai/scripted"\n'
                f'base_url = "{url}/v1"\nruns = 2\nconcurrency = {concurrency}\n'
            )
        finally:
            server.kill()


def _until(check: Callable[[], object], seconds: float = 900) -> float:
    start = time.perf_counter()
    while not check():
        assert time.perf_counter() - start < seconds, "timed out"
        time.sleep(0.5)
    return time.perf_counter() - start


def _all_decided(workspace: Workspace) -> bool:
    return not workspace.health().by_status["pending"]


def intake(data: Path) -> None:
    _intake(data, "SQLite")
    with postgresql():
        _intake(data, "PostgreSQL")


def _intake(data: Path, database: str) -> None:
    alerts = [
        json.dumps(case["alert"] | {"id": "@@"})
        for case in records(data / "stream-ait-wazuh", "cases")
    ]
    numbered = (text.replace("@@", str(n)) for n, text in enumerate(itertools.cycle(alerts)))
    answered: list[tuple[float, float]] = []

    async def send(session: aiohttp.ClientSession, end: float) -> None:
        while (start := time.perf_counter()) < end:
            async with session.post(
                "/cases", data="\n".join(itertools.islice(numbered, 100))
            ) as reply:
                assert (await reply.json())["added"] == 100
            answered.append((end - start, time.perf_counter() - start))

    async def flood(port: int, token: str) -> None:
        headers, end = {"Authorization": f"Bearer {token}"}, time.perf_counter() + INTAKE_SECONDS
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers) as session:
            await asyncio.gather(send(session, end), send(session, end))

    with (
        committee(0.5, 64) as config,
        scratch(config) as folder,
        closing(Workspace(folder)) as workspace,
    ):
        port = free_port()
        with running([TRIAGE, "--workspace", folder, "serve", "--port", port], port):
            asyncio.run(flood(port, workspace.tokens.create(None, ["intake"])[1]))
        assert workspace.totals().cases == 100 * len(answered)
    slowest = min(Counter(left // 10 for left, _ in answered).values()) * 10
    print(
        f"{database}: {len(answered) * 100 / INTAKE_SECONDS:,.0f} alerts a second ({slowest:,} in the slowest 10 s); "
        f"p95 {np.percentile([took for _, took in answered], 95) * 1000:.0f} ms a batch",
        flush=True,
    )


def scaling(data: Path) -> None:
    rates = {}
    for count in (1, 4):
        with (
            postgresql(),
            committee(0.5, 16) as config,
            scratch(config) as folder,
            ExitStack() as stack,
        ):
            workspace = stack.enter_context(closing(Workspace(folder)))
            for _ in range(count):
                stack.enter_context(running([TRIAGE, "--workspace", folder, "worker"]))
            _until(lambda: live_workers(workspace.database) == count)  # noqa: B023
            workspace.add([case for case, _ in varied(data, 2048)])
            rates[count] = 2048 / _until(lambda: _all_decided(workspace))  # noqa: B023
        print(f"{count} workers: {rates[count]:.1f} cases a second", flush=True)
    print(f"{rates[4] / rates[1]:.2f} times the throughput of one")


def crashes(data: Path) -> None:
    _crashes(data, ["serve", "run"], None)
    with postgresql() as restart:
        _crashes(data, ["serve", "worker", "worker", "run"], restart)


def _crashes(data: Path, parts: list[str], restart: Callable[[], None] | None) -> None:
    rng, port, stop = random.Random(0), free_port(), threading.Event()
    stored, labelled = [], []

    def load(token: str) -> None:
        headers, cases = {"Authorization": f"Bearer {token}"}, varied(data, 10**6)
        api = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False)
        while not stop.wait(0.25):
            batch = [
                case | {"command": f"job {case['id']}"} for case, _ in itertools.islice(cases, 5)
            ]
            with suppress(httpx.HTTPError):
                stored.extend(api.post("/cases", json=batch).raise_for_status().json()["refs"])
                if len(stored) % 40 == 0:
                    api.post("/labels", json={"id": stored[-1], "verdict": "FP"}).raise_for_status()
                    labelled.append(stored[-1])

    with (
        committee(0.1, 16) as config,
        scratch(config) as folder,
        closing(Workspace(folder)) as workspace,
    ):

        def start(part: str) -> subprocess.Popen[bytes]:
            command = [
                TRIAGE,
                "--workspace",
                folder,
                part,
                *["--port", str(port)] * (part == "serve"),
            ]
            return subprocess.Popen(command, stdout=log, stderr=log)

        with (folder / "log").open("w") as log:
            processes = list(map(start, parts))
            sender = threading.Thread(
                target=load, args=[workspace.tokens.create(None, ["intake", "review"])[1]]
            )
            sender.start()
            try:
                for turn in range(ROUNDS):
                    time.sleep(rng.uniform(2, 6))
                    place = turn % len(parts)
                    if processes[place].poll() is not None and parts[place] == "run":
                        processes[place] = start("run")
                        time.sleep(rng.uniform(1, 3))
                    assert processes[place].poll() is None or parts[place] == "run", (
                        folder / "log"
                    ).read_text()[-3000:]
                    processes[place].kill()
                    processes[place].wait()
                    processes[place] = start(parts[place])
                    if restart and turn % 7 == 3:
                        # One that is still starting would exit, as it does for a wrong address.
                        time.sleep(10)
                        restart()
                stop.set()
                sender.join()
                seconds = _until(lambda: _all_decided(workspace), 400)
            finally:
                stop.set()
                for process in processes:
                    process.kill()
                print((folder / "log").read_text()[-3000:] if sys.exception() else "", end="")
        found = {decision.ref: decision for decision in workspace.decisions()}
        twice = select(votes.c.ballot_pk).where(votes.c.verdict.is_not(None))
        twice = twice.group_by(votes.c.ballot_pk, votes.c.seat).having(func.count() > 1)
        with workspace.database.reading() as connection:
            doubled = len(connection.execute(twice).all())
    print(
        f"{'PostgreSQL, with 3 restarts' if restart else 'SQLite'}: of {len(stored):,} acknowledged cases, "
        f"{sum(ref not in found for ref in stored)} lost; of {len(labelled)} labels, "
        f"{sum(found[ref].decided_by != 'analyst' for ref in labelled)} lost; {doubled} votes stored twice; "
        f"all decided {seconds:.0f} s after the last round",
        flush=True,
    )


def costs(data: Path) -> None:
    """What one alert and one call cost on PostgreSQL, as a worker does the work."""
    folder = data / "stream-ait-wazuh"
    cases, truth = records(folder, "cases"), records(folder, "truth")
    with postgresql(), committee(0, 64) as config, scratch(config) as home:
        workspace = Workspace(home, serving=True)

        def size() -> int:
            with workspace.database.reading() as connection:
                return connection.scalar(select(func.pg_database_size("postgres")))

        def measure(name: str, job: Callable[[], int]) -> None:
            before, start = size(), time.perf_counter()
            count = job()
            seconds = time.perf_counter() - start
            print(
                f"{name}: {seconds / count * 1000:.2f} ms and {(size() - before) / count / 1000:.1f} kB, of {count:,}",
                flush=True,
            )

        def live(part: list[dict]) -> int:
            for batch in chunks(part, 100):
                workspace.add(batch)
                workspace.recall()
            return len(part)

        def vote() -> int:
            runner = workspace.pipeline.runner()
            consult_committee(workspace.pipeline, runner, revote=False, dry_run=False)
            return runner.work.calls

        workspace.add(cases[::10])
        workspace.feedback.import_file(truth[::10])
        measure(
            "storing and recalling an alert",
            lambda: live([c for n, c in enumerate(cases) if n % 10]),
        )
        workspace.add([case | {"command": case["id"]} for case, _ in varied(data, 3000)])
        workspace.recall()
        measure("a call, with its vote and decision", vote)
        workspace.close()
