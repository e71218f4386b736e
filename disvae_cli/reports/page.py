"""Fills the report's templates. Every picture goes into the page itself."""

import base64
import io
import warnings
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from disvae_cli import __version__
from disvae_cli.config.scores import MEANINGS, level_text, score_of, score_text

LOSSLESS_PIXELS = 64 * 64


def render(template: str, **contents: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("disvae_cli.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = format
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(
        version=__version__, score_of=score_of, score=score_text, level=level_text, meanings=MEANINGS, **contents
    )


def figure_uri(figure: Figure, kind: str = "svg") -> str:
    """As PNG, a figure of many thousand marks is far smaller."""
    content = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure.savefig(content, format=kind, dpi=130, metadata={"Date": None})
    return _uri("svg+xml" if kind == "svg" else kind, content)


def picture_uri(picture: Image.Image, longest_side: int) -> str:
    """Small grey pictures keep every pixel. The rest are compressed as photographs are."""
    picture = picture.copy()
    picture.thumbnail((longest_side, longest_side))
    lossless = picture.mode == "L" and picture.width * picture.height <= LOSSLESS_PIXELS
    picture.save(content := io.BytesIO(), "WEBP", lossless=lossless, quality=40 if lossless else 90, method=2)
    return _uri("webp", content)


def _uri(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
