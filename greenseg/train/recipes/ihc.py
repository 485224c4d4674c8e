"""Nuclei in hematoxylin and DAB: the method of `he`, on real immunostains and restained H&E."""

from dataclasses import replace

from greenseg.model_format.decoders import OutlineDecoder
from greenseg.model_format.model_spec import ModelSpec, Preprocessor
from greenseg.train.augment.brightfield import augment_immunostain
from greenseg.train.features.local_normalization_banks import make_immunostain_bank
from greenseg.train.recipes.he import HE, THRESHOLDS

assert HE.scale_estimator
IHC = replace(
    HE,
    description="nuclei in immunohistochemistry with DAB",
    # Blue nuclei are fainter, so a higher score threshold inflates the positive fraction.
    untrained_spec=ModelSpec(
        preprocessor=Preprocessor("local immunostains"),
        decoder=OutlineDecoder(replace(THRESHOLDS, min_instance_score=-12)),
    ),
    augmenter=augment_immunostain,
    make_bank=make_immunostain_bank,
    # This is the largest dilation that does not reduce the accuracy on restained tiles.
    instances=replace(HE.instances, dilation_steps=0.27),
    scale_estimator=replace(HE.scale_estimator, augmenter=None),
    convertible_modalities=("h&e",),
)
