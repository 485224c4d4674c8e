"""Scores each model on labeled images, unmodified and with simulated image degradations."""

import io
from collections.abc import Callable

import common
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import greenseg
from greenseg.evaluate.metrics import compute_mean_scores, compute_scores


def compress_jpeg(rgb: NDArray) -> NDArray:
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file))


def apply_illumination(rgb: NDArray, gain: NDArray) -> NDArray:
    return (rgb * gain).round().clip(0, 255).astype(np.uint8)


def add_vignette(rgb: NDArray) -> NDArray:
    y, x = (np.linspace(-1, 1, side) ** 2 for side in rgb.shape[:2])
    return apply_illumination(rgb, 1 - 0.15 * (y[:, None] + x)[..., None])


def make_downscaler(factor: float) -> Callable[[NDArray], NDArray]:
    return lambda rgb: cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def add_scale_bar(rgb: NDArray) -> NDArray:
    rgb = cv2.rectangle(rgb.copy(), (16, 40), (116, 46), (0, 0, 0), cv2.FILLED)
    return cv2.putText(rgb, "25 um", (20, 32), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 0), 2)


# Each condition is an image transform and whether the pixel size is passed to the model.
CONDITIONS: dict[str, tuple[Callable[[NDArray], NDArray], bool]] = {
    "No options": (np.asarray, False),
    "Pixel size given": (np.asarray, True),
    "Half size, no options": (make_downscaler(0.5), False),
    "Half size, pixel size given": (make_downscaler(0.5), True),
    "Quarter size, no options": (make_downscaler(0.25), False),
    "A black scale bar": (add_scale_bar, False),
    "JPEG quality 75": (compress_jpeg, False),
    "Gaussian blur, sigma 1 px": (lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 1), False),
    "Colour cast (1.05, 0.95, 0.8)": (
        lambda rgb: apply_illumination(rgb, np.array([1.05, 0.95, 0.8])),
        False,
    ),
    "Corners 30% darker": (add_vignette, False),
}


def main() -> None:
    args = common.make_h_and_e_parser(__doc__).parse_args()
    examples = common.load_examples(args.data)
    rows = []
    models = [greenseg.load(name) for name in args.models]
    for name, (degrade, is_size_given) in CONDITIONS.items():
        scores: list[list[dict[str, float]]] = [[] for _ in models]
        for example in examples:
            rgb = degrade(example.pixels)
            size_um = args.pixel_size * len(example.pixels) / len(rgb) if is_size_given else None
            truth = cv2.resize(
                example.labels, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
            )
            for model, model_scores in zip(models, scores, strict=True):
                model_scores.append(compute_scores(truth, model.segment(rgb, size_um).labels))
        means = [
            [compute_mean_scores(model_scores)[k] for k in ("aji", "dice", "f1", "pq")]
            for model_scores in scores
        ]
        rows.append([name, *(" / ".join(f"{value:.3f}" for value in mean) for mean in means)])
    common.print_table(["AJI / Dice / F1 / PQ", *args.models], rows)


if __name__ == "__main__":
    main()
