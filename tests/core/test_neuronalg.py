import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import ndimage

import greenseg
from greenseg import _core
from greenseg.evaluate.metrics import compute_scores
from greenseg.model_format.codec import encode_model
from greenseg.model_format.operations import load_graph
from greenseg.train.recipes.neuronalg import make_neuronalg_spec

NEST_CIRCUIT = """
import json, sys
import nest
nest.resolution = 0.5
LS, LE, RE, RS, LI, RI, LM, RM = neurons = nest.Create("iaf_psc_delta", 8)
excitatory = [(LS, LI), (LS, RM), (RS, RI), (RS, LM), (LE, LM), (RE, RM)]
for weight, pairs in ((16.0, excitatory), (-8.0, [(LI, LM), (RI, RM)])):
    for source, target in pairs:
        nest.Connect(source, target, syn_spec={"weight": weight, "delay": 0.5})
recorders = nest.Create("spike_recorder", 8)
nest.Connect(neurons, recorders, "one_to_one")
for currents in json.load(sys.stdin):
    neurons[:4].set([{"I_e": current} for current in currents])
    nest.Simulate(5.0)
print(json.dumps([list(map(float, recorder.events["times"])) for recorder in recorders]))
"""


@pytest.mark.external
@pytest.mark.skipif(not find_spec("nest"), reason="needs nest-simulator, which is for x86-64")
def test_circuit_spikes_match_nest(rng):
    currents = rng.uniform(0, 3000, (60, 4)).round().repeat(3, axis=0).tolist()
    stdout = subprocess.check_output(
        [sys.executable, "-c", NEST_CIRCUIT], input=json.dumps(currents), text=True
    )
    spike_times = json.loads(stdout.splitlines()[-1])
    expected = np.array(
        [
            np.bincount((np.array(neuron_times) - 0.1).astype(int) // 5, minlength=180)
            for neuron_times in spike_times
        ]
    ).T
    assert expected.sum(axis=0).min() > 50
    np.testing.assert_array_equal(_core.simulate_circuit(currents), expected)


@pytest.mark.parametrize("start_px", [-3, 3])
@pytest.mark.parametrize(("major", "minor"), [(12, 12), (25, 25), (40, 30)])
@pytest.mark.parametrize("noise_std", [0, 8])
def test_agents_started_3_px_from_edge_converge_within_1_px(rng, start_px, major, minor, noise_std):
    y, x = np.mgrid[-60:61, -60:61]
    coverage = ndimage.gaussian_filter((np.hypot(y / minor, x / major) < 1).astype(float), 0.8)
    intensity = (
        (130 * coverage - 96 + rng.normal(0, noise_std, coverage.shape))
        .clip(-128, 127)
        .astype(np.int8)
    )
    gray = load_graph(make_neuronalg_spec().pixel_graph).run([intensity] * 3)[1]
    initial_mask = (np.hypot(y / (minor + start_px), x / (major + start_px)) < 1).astype(np.int8)
    angles = np.arange(30) * 2 * np.pi / 30
    true_radii = 1 / np.hypot(np.sin(angles) / minor, np.cos(angles) / major)
    assert np.abs(_core.compute_converged_radii(gray, initial_mask, 0) - true_radii).min() > 2
    assert (
        np.abs(
            _core.compute_converged_radii(
                gray, initial_mask, make_neuronalg_spec().decoder.window_count
            )
            - true_radii
        ).max()
        <= 1
    )


def test_component_without_concavity_is_split_by_intensity():
    y, x = np.mgrid[:200, :400]
    centers = [(40, 40 + 80 * k) for k in range(5)] + [(100, 40 + 80 * k) for k in range(5)]
    truth = np.zeros(y.shape, int)
    for object_id, (cy, cx) in enumerate(centers, start=1):
        truth[np.hypot(y - cy, x - cx) < 16] = object_id
    truth[146:174, 170:200] = 11
    truth[146:174, 200:230] = 12
    intensity = np.where(truth > 0, 170.0, 20.0)
    intensity -= np.where((truth > 10) & (np.abs(x - 199.5) < 3), 55, 0)
    result = greenseg.load("neuronalg").segment(
        ndimage.gaussian_filter(intensity, 1).astype(np.uint8)
    )
    assert compute_scores(truth, result.labels)["f1"] == 1


def test_shipped_model_matches_recipe_output():
    assert greenseg.load("neuronalg").file_content == encode_model(make_neuronalg_spec())
