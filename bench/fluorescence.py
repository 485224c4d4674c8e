"""Measures `fluo` and `neuronalg`: scores, speed, NeuronAlg's ablation and noise robustness."""

from dataclasses import replace

import common
import networks
import numpy as np
from common import print_table

import greenseg
from greenseg.evaluate.dataset import Example
from greenseg.model_format.codec import encode_model
from greenseg.train.recipes.neuronalg import make_neuronalg_spec

NOISE_AMPLITUDES = (0, 0.01, 0.025, 0.05, 0.1, 0.2)  # The paper's, as fractions of 255.
METRICS = {
    "IoU": "IoU",
    "F1": "Dice",
    "Accuracy": "Accuracy",
    "Sensitivity": "Recall",
    "Specificity": "Specificity",
}
ABLATIONS = {
    "All six phases": {},
    "The agents stay where they start": {"window_count": 0},
    "No last threshold": {"otsu_margin": 0},
    "Neither": {"window_count": 0, "otsu_margin": 0},
}


def add_noise(examples: list[Example], amplitude: float) -> tuple[list[Example], float]:
    """Returns the examples with noise of `amplitude` and a random sign, and their mean PSNR."""
    rng = np.random.default_rng(0)
    noisy_examples = []
    errors = []
    for example in examples:
        signs = rng.integers(0, 2, example.pixels.shape, np.int8) * 2 - 1
        pixels = (example.pixels + signs * np.float32(255 * amplitude)).round().clip(0, 255)
        noisy_examples.append(replace(example, pixels=pixels.astype(np.uint8)))
        errors.append(np.mean((pixels - example.pixels) ** 2))
    return noisy_examples, float(
        np.mean(np.minimum(10 * np.log10(255**2 / np.maximum(errors, 1e-9)), 100))
    )


def evaluate_model(model: greenseg.Model, examples: list[Example]) -> list[float]:
    metrics = common.compute_pixel_metrics(
        (e.labels for e in examples), (model.segment(e.pixels).labels for e in examples)
    )
    return [metrics[name] for name in METRICS.values()]


def main() -> None:
    parser = common.make_parser(__doc__)
    parser.add_argument("--no-noise", action="store_true")
    args = parser.parse_args()
    examples = common.load_examples(args.data, "fluo")
    models = {name: greenseg.load(name) for name in ("fluo", "neuronalg")}
    rows = []
    jobs = {
        name: common.make_segmentation_job(model, [e.pixels for e in examples])
        for name, model in models.items()
    }
    times = common.time_jobs_interleaved(
        jobs | {"baseline": ([networks.make_runner(networks.build_stardist(1000))], 1)}, 7
    )
    for name, model in models.items():
        scores = common.score_model(model, examples)
        ms = times[name]
        rows.append(
            [
                name,
                *(scores[key] for key in ("pq", "f1", "aji", "iou")),
                f"{ms:.1f} ms, {times['baseline'] / ms:.1f}x",
            ]
        )
    print_table(["No options", "PQ", "F1", "AJI", "IoU", "Per megapixel, one thread"], rows)
    if args.no_noise:
        return

    print("The noise has random signs. It is not the paper's FGSM attack, which needs a network.\n")
    spec = make_neuronalg_spec()
    rows = []
    for amplitude in NOISE_AMPLITUDES:
        noisy_examples, psnr = add_noise(examples, amplitude)
        columns = zip(
            *(evaluate_model(model, noisy_examples) for model in models.values()), strict=True
        )
        rows.append(
            [
                f"{amplitude:g}, {psnr:.1f} dB",
                *(" / ".join(f"{v:.3f}" for v in pair) for pair in columns),
            ]
        )
    print_table(["Noise, PSNR: fluo / neuronalg", *METRICS], rows)

    variants = (
        greenseg.Model(encode_model(replace(spec, decoder=replace(spec.decoder, **overrides))))
        for overrides in ABLATIONS.values()
    )
    rows = [
        [name, evaluate_model(model, examples)[0], evaluate_model(model, noisy_examples)[0]]
        for name, model in zip(ABLATIONS, variants, strict=True)
    ]
    print_table(["neuronalg's IoU", "No noise", "The most noise"], rows)


if __name__ == "__main__":
    main()
