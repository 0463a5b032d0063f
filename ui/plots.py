"""Vega-Lite specifications, written out: Altair takes longer to check one than a page may take."""

from collections.abc import Sequence
from typing import Any

from ui.shared import member_names

Rows = Sequence[dict[str, Any]]
Spec = dict[str, Any]

_BLUE, _ORANGE, _GRAY = "#4c78c8", "#d9622b", "#8b93a1"
_SERIES = [_BLUE, _ORANGE, _GRAY, "#2a9d8f", "#9b5fc0", "#c9a227"]
_LANES = {"disagreement": "to review", "spot-check": "to spot-check"}


def _number(field: str, title: str | None, form: str = "~s", **more: Any) -> Spec:
    axis = {"format": form, "tickCount": 5} | ({"tickMinStep": 1} if form == "~s" else {})
    return {"field": field, "type": "quantitative", "title": title, "axis": axis, **more}


def _name(field: str, **more: Any) -> Spec:
    axis = {"labelLimit": 150, "labelOverlap": False}
    return {"field": field, "type": "nominal", "title": None, "axis": axis, **more}


def _series(field: str, **scale: Any) -> Spec:
    return {"field": field, "title": None, "legend": {"orient": "bottom"}, "scale": scale}


def _chart(rows: Rows, mark: Spec, **encoding: Any) -> Spec | None:
    if not rows:
        return None
    return {"data": {"values": list(rows)}, "mark": mark | {"tooltip": True}, "encoding": encoding}


def _dots(rows: Rows, x: Spec, y: Spec, series: str) -> Spec | None:
    """Each series has a shape as well as a colour."""
    mark = {"type": "point", "filled": True, "size": 90, "opacity": 0.9}
    return _chart(rows, mark, x=x, y=y, color=_series(series, range=_SERIES), shape=_series(series))


def outcomes(rows: Rows, verdicts: Sequence[str]) -> Spec | None:
    def place(row: dict[str, Any]) -> str:
        if row["verdict"] == "open":
            return str(_LANES.get(row["where"], row["where"]))
        return f"{row['where']}: {row['verdict']}"

    named = [row | {"where": place(row)} for row in rows]
    colours = [_BLUE, *[_ORANGE] * (len(verdicts) - 1), _GRAY]
    colour = _series("verdict", domain=[*verdicts, "open"], range=colours) | {"legend": None}
    return _chart(
        named,
        {"type": "bar"},
        x=_number("cases", "Cases"),
        y=_name("where", sort="-x"),
        color=colour,
    )


def splits(rows: Rows) -> Spec | None:
    time = {"field": "time", "type": "temporal", "title": "UTC", "scale": {"type": "utc"}}
    mark = {"type": "line", "point": {"color": _BLUE}, "color": _BLUE}
    return _chart(rows, mark, x=time, y=_number("split_rate", "Split", ".0%"))


def _shortened(rows: Rows) -> Rows:
    names = member_names(row["member"] for row in rows)
    return [row | {"member": names[row["member"]]} for row in rows]


def members(rows: Rows) -> Spec | None:
    names = {"flip_rate": "flips", "dissent_rate": "dissent", "failure_rate": "failed"}
    long = [
        {"member": row["member"], "measure": name, "rate": row[key]}
        for row in _shortened(rows)
        for key, name in names.items()
        if key in row
    ]
    return _dots(long, _number("rate", None, ".0%"), _name("member"), "measure")


def payoff(rows: Rows) -> Spec | None:
    mark = {"type": "line", "interpolate": "step-after", "color": _BLUE, "point": len(rows) < 3}
    return _chart(rows, mark, x=_number("labels", "Labels"), y=_number("resolved", "Resolved"))


def bounds(trust: Sequence[Any]) -> Spec | None:
    rows = [
        {"source": f"{t.source}: {t.verdict} ({t.errors}/{t.checks})", "what": what, "error": value}
        for t in trust
        for what, value in (("bound", t.bound), ("limit", t.limit))
    ]
    return _dots(
        rows, _number("error", "Error", ".0%", scale={"type": "sqrt"}), _name("source"), "what"
    )


def costs(rows: Rows) -> Spec | None:
    """Dollars where any are known. The headline counts the calls that have no price."""
    if priced := [row for row in rows if row["dollars"]]:
        rows, y = priced, _number("dollars", "Dollars", "$.4~f")
    else:
        why = "cost unknown" if any(row["unpriced"] for row in rows) else "no cost"
        y = _number("calls", f"Calls ({why})")
    short = _shortened(rows)
    day = {
        "field": "day",
        "type": "ordinal",
        "title": None,
        "axis": {"labelAngle": 0, "labelOverlap": True},
    }
    bars = {"type": "bar", "stroke": _GRAY, "strokeWidth": 0.5}
    return _chart(short, bars, x=day, y=y, color=_series("member", range=_SERIES))


def moves(rows: Rows) -> Spec | None:
    long = [
        {"name": row["name"], "when": when, "share": row[when]}
        for row in rows[:8]
        for when in ("before", "now")
    ]
    return _dots(long, _number("share", None, ".0%"), _name("name", sort=None), "when")


def zone_map(zones: Rows) -> Spec:
    """Placed by rank on each axis: a few outlying zones would press the others into one spot."""
    order = {
        axis: sorted(range(len(zones)), key=[z[axis] for z in zones].__getitem__) for axis in "xy"
    }
    rows = [
        {"zone": n + 1, "x": order["x"].index(n), "y": order["y"].index(n)}
        | {key: zone[key] for key in ("size", "split_rate", "name")}
        for n, zone in enumerate(zones)
    ]
    place = {
        axis: {"field": axis, "type": "quantitative", "axis": None, "scale": {"padding": 40}}
        for axis in "xy"
    }
    shade: Spec = {"field": "split_rate", "type": "quantitative", "title": "Split rate"}
    shade |= {
        "scale": {"range": ["#b9c4d6", _ORANGE], "domain": [0, 1], "interpolate": "rgb"},
        "legend": {"orient": "bottom", "format": ".0%"},
    }
    size = {
        "field": "size",
        "type": "quantitative",
        "legend": None,
        "scale": {"range": [350, 4000]},
    }
    return {
        "data": {"values": rows},
        "encoding": place,
        "layer": [
            {
                "mark": {"type": "circle", "opacity": 0.85, "invalid": None},
                "encoding": {
                    "size": size,
                    "color": shade,
                    "tooltip": [{"field": "name"}, {"field": "size"}],
                },
            },
            {"mark": {"type": "text", "color": "#111"}, "encoding": {"text": {"field": "zone"}}},
        ],
    }


def evaluations(stored: Sequence[Any]) -> Spec | None:
    rows = [
        {
            "evaluation": f"{e.number} {e.name or ''}",
            "measure": name.replace("_", " "),
            "rate": rate,
        }
        for e in stored
        for name in ("split_rate", "flip_rate", "accuracy")
        if (rate := e.summary.get(name)) is not None
    ]
    return _dots(rows, _number("rate", None, ".0%"), _name("evaluation", sort=None), "measure")
