"""Time and memory as the workspace grows."""

import json
import random
import resource
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from sqlalchemy import select

from benchmarks.common import TRIAGE, records, scratch, timed, triage, write_lines
from benchmarks.large import fill_vectors, varied, votes_on
from memory.embedding import embed
from memory.scorers import Points
from triage import Workspace
from triage.cases.reading import Reader
from triage.domain.config import Config, MemoryConfig
from triage.domain.rule import Rule, book_of, facts_of
from triage.pipeline.novelty import fit_detector
from triage.pipeline.precedents import load_patterns
from triage.store import chunks
from triage.store.tables import decisions

LABELLED, QUERIES = 100_000, 300
RULE = ("Scans.", "--verdict", "TP", "--when", "title contains scan")


def replay_speed(data: Path) -> None:
    folder = data / "stream-ait-wazuh"
    with scratch() as workspace:
        replay = triage(
            workspace,
            "simulate",
            folder / "cases.jsonl.gz",
            "--truth",
            folder / "truth.csv",
            "--stream",
        )
    texts = [json.dumps(case["alert"]) for case in records(folder, "cases")]
    model, sample = MemoryConfig().embedding_model, random.Random(0).sample(texts, 1000)
    embed(model, sample[:8])
    start = time.perf_counter()
    embed(model, sample)
    embedding = (time.perf_counter() - start) * len(texts) / len(sample)
    print(
        f"replay: {replay.seconds:.1f} s. Embedding every raw alert, from a sample of {len(sample)}: "
        f"{embedding:.0f} s, or {embedding / replay.seconds:.0f} times as long"
    )


def _elsewhere(job: Callable[[], object]) -> None:
    """In a process of its own, so that setting up does not count toward peak memory."""
    (process := get_context("fork").Process(target=job)).start()
    process.join()
    assert process.exitcode == 0


def _label_many(folder: Path, data: Path) -> None:
    workspace, labels = Workspace(folder), []
    for chunk in chunks(varied(data, LABELLED + QUERIES)):
        workspace.add([case for case, _ in chunk])
        labels += [{"id": case["id"], "verdict": verdict} for case, verdict in chunk]
    workspace.recall()
    fill_vectors(workspace)
    workspace.feedback.import_file(labels[:LABELLED])


def recall_speed(data: Path) -> None:
    with scratch() as folder:
        _elsewhere(lambda: _label_many(folder, data))
        time_recall(folder, data)


def time_recall(folder: Path, data: Path) -> None:
    with closing(Workspace(folder)) as workspace:
        with workspace.database.reading() as connection:
            keys = connection.scalars(
                select(decisions.c.pattern).where(decisions.c.case_pk > LABELLED)
            ).all()
            found = load_patterns(connection, keys)
        pipeline, dismissal = workspace.pipeline, workspace.config.task.dismissal
        queries = [(found[k], v) for k, v in pipeline.retrieval.stored_vectors(keys).items()]
        for _ in ("loading", "measuring"):
            seconds = []
            for pattern, vector in queries:
                start = time.perf_counter()
                with workspace.database.reading() as connection:
                    pipeline.precedents.recall_all(connection, dismissal, [pattern])
                pipeline.retrieval.nearest(pattern, vector, ())
                seconds.append(time.perf_counter() - start)
        print(
            f"recurrence and retrieval, {LABELLED:,} labelled: {np.percentile(seconds, 95) * 1e3:.1f} ms at p95"
        )
        detector = fit_detector(pipeline)
        seconds = []
        for pattern, vector in queries:
            start = time.perf_counter()
            detector.score(Points(vector[None], [pattern.plain_words]))
            seconds.append(time.perf_counter() - start)
        print(f"novelty: {np.percentile(seconds, 95) * 1e3:.1f} ms at p95")
        seconds = []
        for case, verdict in islice(varied(data, LABELLED + 40), LABELLED, None):
            start = time.perf_counter()
            workspace.label(case["id"], verdict, learn=False)
            seconds.append(time.perf_counter() - start)
        print(
            f"a label, with its recurrences: median {np.median(seconds) * 1e3:.0f} ms, worst {max(seconds) * 1e3:.0f} ms"
        )
        embed(workspace.config.memory.embedding_model, ["so that the model counts toward memory"])
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def a_million_cases(data: Path) -> None:
    command_times(data, (1_000_000,))


def command_times(data: Path, counts: tuple[int, ...] = (100, 5000, 100_000)) -> None:
    print(f"--help: {timed([TRIAGE, '--help']).seconds:.2f} s")
    for count in counts:
        with scratch() as folder:
            cases = write_lines(folder / "cases.jsonl", (case for case, _ in varied(data, count)))
            truth = [verdict for _, verdict in varied(data, count)]
            labels = ({"id": f"n{n}", "verdict": truth[n]} for n in range(0, count, 100))
            steps = {
                "add": ["add", cases],
                "run --votes": [
                    "run",
                    "--votes",
                    write_lines(folder / "votes.jsonl", votes_on(truth)),
                ],
                "feedback import": [
                    "feedback",
                    "import",
                    write_lines(folder / "labels.jsonl", labels),
                ],
                "label": ["label", "n1", truth[1]],
                "queue": ["queue"],
                "show": ["show", "n2"],
                "export": ["export"],
                "rules test": ["rules", "test", *RULE],
                "rules add": ["rules", "add", *RULE],
                "rules list": ["rules", "list"],
                "novelty": ["novelty", data / "wazuh-178" / "cases.jsonl"],
                "drift": ["drift"],
                "zones": ["zones"],
                "eval --votes": ["eval", cases, "--votes", folder / "votes.jsonl"],
                "backup": ["backup", folder / "backup.zip"],
                "prune": ["prune", "--older-than", 1],
            }
            for name, arguments in steps.items():
                if name == "feedback import":
                    _elsewhere(lambda: fill_vectors(Workspace(folder)))
                result = triage(folder, *arguments)
                print(
                    f"{count:,} cases, {name}: {result.seconds:.1f} s, {result.megabytes:.0f} MB",
                    flush=True,
                )


def rule_selection(data: Path) -> None:
    cases = [item.case for item in Reader(Config()).read_all(data / "ait-398" / "cases.jsonl")]
    rng, words = (
        random.Random(0),
        sorted({w for case in cases for w in case.title.split() if w.isalpha()}),
    )
    rules = [
        Rule(
            " ".join(rng.sample(words, 12)),
            when=f"title contains '{rng.choice(words)}' and srcip in 10.{n % 256}.0.0/16"
            if n % 2
            else None,
            id=n + 1,
        )
        for n in range(1000)
    ]
    book = book_of(rules, Config())
    for _ in ("loading", "measuring"):
        seconds = []
        for case in cases:
            start = time.perf_counter()
            book.select(" ".join(value for _, value in case.fields), book.matching(facts_of(case)))
            seconds.append(time.perf_counter() - start)
    print(
        f"1,000 rules, half with conditions: {np.percentile(seconds, 95) * 1e3:.1f} ms a case at p95"
    )


def one_busy_host(_data: Path) -> None:
    """Each alert is of another kind, and related to all the others."""
    for count in (100, 1000, 10_000):
        start = datetime(2026, 1, 1, tzinfo=UTC)
        alerts = (
            {
                "id": f"n{n}",
                "title": f"Detection {n}",
                "time": (start + timedelta(seconds=n / 10)).isoformat(),
                "host": "web-1",
            }
            for n in range(count)
        )
        with scratch() as folder:
            cases = write_lines(folder / "cases.jsonl", alerts)
            votes = write_lines(folder / "votes.jsonl", votes_on(["benign"] * count))
            run = triage(folder, "run", cases, "--votes", votes)
        print(f"{count:,} alerts: {run.seconds:.1f} s, {run.megabytes:.0f} MB")
