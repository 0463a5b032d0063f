"""Errors against labels spent, as an image."""

from pathlib import Path
from typing import Any

import altair as alt
import vl_convert

from triage.simulation.results import Simulation

_COLOURS = ["#2b5fb3", "#c9701a", "#6b7280", "#1b8a6b", "#9b4fb0"]


def _svg(chart: Any) -> str:
    styled = chart.configure_view(stroke=None).configure_axis(
        gridColor="#e8e8e8", titleFontWeight="normal"
    )
    return vl_convert.vegalite_to_svg(styled.to_dict())


def save_plot(simulation: Simulation, path: Path) -> None:
    rows = [
        {"method": name, **vars(p)} for name, points in simulation.curves.items() for p in points
    ]
    methods = list(simulation.curves)
    # In a stream the methods differ by orders of magnitude.
    scale = alt.Scale(type="symlog" if simulation.protocol == "stream" else "linear")
    axis = (
        alt.Axis(values=[0, 10, 100, 1000, 10_000, 100_000])
        if simulation.protocol == "stream"
        else alt.Axis()
    )
    legend = alt.Legend(title=None, orient="bottom", labelLimit=300, symbolType="stroke")
    lines = (
        alt.Chart({"values": rows}, width=340, height=240)
        .mark_line()
        .encode(
            x=alt.X("labels:Q", title="Labels spent", scale=scale, axis=axis),
            color=alt.Color(
                "method:N", scale=alt.Scale(domain=methods, range=_COLOURS), legend=legend
            ),
            strokeDash=alt.StrokeDash("method:N", scale=alt.Scale(domain=methods), legend=legend),
        )
    )
    panels = (
        lines.encode(y=alt.Y(f"{name}:Q", title=title, scale=scale, axis=axis))
        for name, title in (("errors", "Errors"), ("missed", "Missed attacks"))
    )
    drawing = _svg(alt.hconcat(*panels))
    path.write_bytes(
        vl_convert.svg_to_png(drawing, 2) if path.suffix.lower() == ".png" else drawing.encode()
    )
