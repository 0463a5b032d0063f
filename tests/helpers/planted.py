"""Seeded agents whose flips have a known cause, or none. All of them also vary harmlessly."""

import random

PLANTED = {
    "unsteady tool": ("result", "reputation"),
    "skipped step": ("tool", "history"),
    "other arguments": ("arguments", "search_logs"),
    "coin toss": ("judgement", None),
}


def planted_votes(cause, seed, cases=40, runs=3, slips=0.0):
    """Rows for `votes`. A share of `slips` get the wrong verdict for no reason at all."""
    rng = random.Random(f"{cause} {seed}")
    rows = []
    for case in range(cases):
        is_attack, is_hard = rng.random() < 0.5, rng.random() < 0.6
        for run in range(1, runs + 1):
            hit = is_hard and rng.random() < 0.35
            steps = _steps(rng, cause, case, hit)
            says_attack = (is_attack != hit) != (rng.random() < slips)
            # What follows from the verdict goes with it too, and must not be taken for its cause.
            if says_attack and cause in ("unsteady tool", "skipped step", "other arguments"):
                steps.append({"tool": "open_ticket", "arguments": {"case": case}, "result": "ok"})
            verdict = "malicious" if says_attack else "benign"
            rows.append({"id": f"c{case}", "model": "agent", "run": run, "verdict": verdict})
            rows[-1]["steps"] = steps
    return rows


def _steps(rng, cause, case, hit):
    def step(tool, result, **arguments):
        noise = {"request_id": f"{rng.getrandbits(64):016x}", "latency_ms": rng.randrange(900)}
        noise["checked_at"] = f"2026-03-02T09:{rng.randrange(60):02}:{rng.randrange(60):02}Z"
        return {"tool": tool, "arguments": arguments, "result": result | noise}

    status = "timeout" if hit and cause == "unsteady tool" else "ok"
    days = 1 if hit and cause == "other arguments" else 30
    steps = [
        step("asset", {"owner": f"team-{case % 7}"}, host=f"web-{case}"),
        step("reputation", {"status": status}, ip=f"203.0.113.{case}"),
        step("search_logs", {"hits": days * case}, days=days),
    ]
    if not (hit and cause == "skipped step"):
        steps.append(step("history", {"logins": case}, user=f"user{case}"))
    rng.shuffle(steps)
    if cause == "coin toss":
        return [step("whois", {"country": "NL"})] * (rng.random() < 0.1) + steps
    optional = [step(tool, {"found": True}) for tool in ("whois", "geoip", "dns")]
    varying = [
        step("news", {"top": rng.choice("abc")}, topic="threats"),
        step("wiki", {"pages": 2}, query=rng.choice(["login", "ssh", "brute force"])),
    ]
    return [one for one in optional if rng.random() < 0.5] + varying + steps
