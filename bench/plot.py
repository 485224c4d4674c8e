"""Prints and draws accuracy against end-to-end time, for the shipped models and their peers."""

from functools import partial
from pathlib import Path

import common
import instanseg
import matplotlib.pyplot as plt
import networks
from baselines import segment_with_watershed

import greenseg
from greenseg.evaluate.metrics import compute_mean_scores, compute_scores

# AJI on MoNuSeg's test set, from Table 3 of the NS-GUSL paper. None was run here.
PUBLISHED = {"ON-DDU-Net": 0.662, "NS-GUSL": 0.606, "U-Net++": 0.588, "U-Net": 0.567}


def main() -> None:
    parser = common.make_h_and_e_parser(__doc__)
    parser.add_argument("--out", type=Path, default="accuracy-and-time.png")
    parser.add_argument("--instanseg", type=Path, metavar="WEIGHTS", help="path of instanseg.pt")
    args = parser.parse_args()
    examples = common.load_examples(args.data)
    methods = {"scikit-image watershed": segment_with_watershed}
    for name in args.models:
        model = greenseg.load(name)
        methods[name] = lambda rgb, model=model: (
            model.segment(rgb, args.pixel_size, threads=1).labels
        )
    if args.instanseg:
        methods["InstanSeg"] = instanseg.load_segmenter(args.instanseg, args.pixel_size)
    peers = networks.make_stardist_jobs()
    megapixels = sum(e.labels.size for e in examples) / 1e6
    jobs = {n: ([partial(m, e.pixels) for e in examples], megapixels) for n, m in methods.items()}
    times = common.time_jobs_interleaved(jobs | peers, 3)
    baseline_ms = times["StarDist"]
    rows = []

    _, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    for name, method in methods.items():
        scores = compute_mean_scores([compute_scores(e.labels, method(e.pixels)) for e in examples])
        ms = times[name]
        aji = scores["aji"]
        pq = scores["pq"]
        rows.append([name, f"{ms:,.0f}", f"{baseline_ms / ms:.2g}x", aji, pq])
        point = ms, aji
        (dot,) = axes.plot(*point, "o", color="tab:green" if name in args.models else "black")
        axes.annotate(name, point, xytext=(0, -14), textcoords="offset points", ha="center")
    for name in peers:
        ms = times[name]
        rows.append([f"{name}, network only", f"{ms:,.0f}", f"{baseline_ms / ms:.2g}x", "", ""])
        time_line = axes.axvline(ms, color="tab:blue", linewidth=1)
        axes.text(
            ms * 1.04,
            0.98,
            name,
            rotation=90,
            va="top",
            color="tab:blue",
            transform=axes.get_xaxis_transform(),
        )
    for name, aji in PUBLISHED.items():
        published_line = axes.axhline(aji, color="gray", linestyle=":")
        axes.text(
            0.99, aji + 0.001, name, ha="right", color="gray", transform=axes.get_yaxis_transform()
        )
    axes.set(
        xscale="log",
        xlim=(8, 30_000),
        xlabel="ms per megapixel, one thread",
        ylabel="AJI, with the pixel size given",
    )
    axes.margins(y=0.25)
    legend_labels = [
        "time and accuracy measured",
        "time measured, network only",
        "published accuracy",
    ]
    axes.legend(
        [dot, time_line, published_line], legend_labels, loc="lower right", fontsize="small"
    )
    common.print_table(["One thread", "ms per megapixel", "Speed", "AJI", "PQ"], rows)
    plt.savefig(args.out, dpi=110)


if __name__ == "__main__":
    main()
