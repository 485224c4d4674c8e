"""The feature-loss curves of NS-GUSL's Figure 5."""

import io
from collections.abc import Mapping

from greenseg.train.features.selection import Selector

CURVE_SUFFIXES = (".csv", ".png", ".svg", ".pdf")


def render_curves(selectors: Mapping[str, Selector], suffix: str) -> bytes:
    """Returns a file with the training and validation loss of each module's features, by rank."""
    if suffix == ".csv":
        lines = ["module,rank,training_loss,validation_loss,selected\n"]
        for name, selector in selectors.items():
            ranked_losses = selector.losses_.T[selector.ranking_]
            for rank, (training, validation) in enumerate(ranked_losses, start=1):
                is_selected = rank <= len(selector.selected_)
                lines.append(f"{name},{rank},{training:.6g},{validation:.6g},{int(is_selected)}\n")
        return "".join(lines).encode()

    from matplotlib.figure import Figure

    figure = Figure((3.2 * len(selectors), 3), layout="constrained")
    panels = figure.subplots(1, len(selectors), squeeze=False)[0]
    for axes, (name, selector) in zip(panels, selectors.items(), strict=True):
        ranked_losses = selector.losses_.T[selector.ranking_]
        axes.plot(ranked_losses, linewidth=0.8, label=["training", "validation"])
        axes.axvline(len(selector.selected_), color="red", linestyle=":", label="last selected")
        axes.set(title=name, xlabel="joint rank", ylabel=f"{type(selector).__name__} loss")
    panels[0].legend()
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix[1:])
    return buffer.getvalue()
