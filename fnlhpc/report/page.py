"""Assemble the page, and the files that go with it."""

import base64
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.axes import Axes

from fnlhpc.report import drawing, findings, plots, wording
from fnlhpc.report.content import Content
from fnlhpc.report.skymaps import SkyImage, variance_excess
from fnlhpc.report.table import as_csv, as_latex, build_table


def build_report(content: Content) -> tuple[str, dict[str, str | bytes]]:
    """Return the self-contained page, and the other files by their paths in a run directory."""
    results = content.results
    headline = results["estimators"][results["headline"]]
    table = build_table(results["estimators"], decimals=wording.decimals_for(headline["sigma"]))
    files: dict[str, str | bytes] = {"table.csv": as_csv(table), "table.tex": as_latex(table)}
    panels, pattern = {}, _noise_pattern(content)
    with drawing.house_style():
        for name, axes in _panels(content):
            panels[name] = _inline(drawing.as_svg(axes), "svg+xml")
            files[f"figures/{name}.pdf"] = drawing.as_pdf(axes)
        files["figures/maps.pdf"] = drawing.as_pdf(drawing.map_sheet(_map_rows(content)))
        if pattern:
            files["figures/checks-pattern.pdf"] = drawing.as_pdf(drawing.map_sheet([[pattern]]))
        page = _templates().get_template("page.html")
        text = page.render(
            vars(content), headline=headline, table=table, panels=panels, pattern=pattern
        )
    return text, files


def _panels(content: Content) -> Iterator[tuple[str, Axes]]:
    results = content.results
    yield "overview", plots.overview(results)
    if results["checks"]:
        yield "checks-power", plots.band_powers(results["checks"]["scales"]["details"])
    for name, network in content.networks.items():
        path, fnl = network.trajectory, results["estimators"][f"{name}/nn"]["fnl"]
        assert path is not None
        if curve := content.learning_curves[name]:
            yield f"training-size-{name}", plots.learning_curve(name, curve, results["bound"])
        yield f"true-positives-{name}", plots.true_positive_rates(name, path)
        yield f"dispersion-{name}", plots.dispersion(name, path)
        yield f"gaussian-{name}", plots.gaussian_histogram(name, network, fnl)
        yield f"response-{name}", plots.response(name, network)
        yield f"distributions-{name}", plots.distributions(name, network)
        yield f"trajectory-{name}", plots.entropy_trajectory(name, path)
    for name, lines in content.scan.items():
        yield f"scan-sigma-{name}", plots.scan(name, lines, "sigma")
        yield f"scan-evidence-{name}", plots.scan(name, lines, "log_evidence")


def _noise_pattern(content: Content) -> SkyImage | None:
    if not (checks := content.results["checks"]):
        return None
    details = checks["noise_pattern"]["details"]
    return variance_excess(np.array(details["ratio"]), np.array(details["kept_area"]) > 0)


def _map_rows(content: Content) -> list[list[SkyImage]]:
    """On a sheet with no captions, the titles must say what the page says around the maps."""
    sky = content.sky
    kind = "Simulated Gaussian sky" if sky.source is None else "Mock map" if sky.is_mock else "Map"
    return [[replace(sky.masked, title=f"{kind}, masked")]] + [
        [replace(image, title=f"{wording.WAVELETS[name]}: {image.title}") for image in images]
        for name, images in sky.wavelets.items()
    ]


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("fnlhpc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "interval_ends": wording.interval_ends,
        "label": wording.estimator_label,
        "prose": _prose,
        "jpeg": lambda image: _inline(drawing.as_jpeg(image), "jpeg"),
        "saturation": findings.saturation,
        "hidden_nodes": findings.hidden_nodes,
    }
    environment.globals |= {
        "wavelet_names": wording.WAVELETS,
        "open_end": wording.OPEN_END,
        "colours": drawing.COLOURS,
        "sky_gradient": drawing.SKY_GRADIENT,
    }
    return environment


def _prose(text: str) -> Markup:
    return escape(text).replace("f_NL", Markup("<i>f</i><sub>NL</sub>"))


def _inline(image: bytes, kind: str) -> Markup:
    return Markup(f"data:image/{kind};base64,{base64.b64encode(image).decode()}")
