// A loaded model. It is immutable, so threads may share it. docs/model-format.md specifies the
// file.
#pragma once

#include "instances/instance_decoder.h"
#include "measure/cells.h"
#include "measure/classification/classifier.h"
#include "measure/linking3d/linker.h"

namespace greenseg {

// A fluorescence model derives the scale from the size of the nuclei. Its pixel sizes are nominal:
// they are the sizes at which the image's nuclei would have a diameter of nucleus_nm.
struct ScaleConfig {
  int working_nm;      // the pixel size at which the graphs run
  int prior_nm;        // the pixel size assumed before estimation
  int min_nm, max_nm;  // the accepted range of source pixel sizes
  int nucleus_nm;      // a typical diameter, which converts diameter_px to a scale

  bool is_in_range(double pixel_nm) const {
    return pixel_nm > min_nm - 1e-6 && pixel_nm < max_nm + 1e-6;
  }
};

struct Model {
  // Both constructors throw ModelError unless the model is complete, consistent and of a supported
  // version.
  explicit Model(std::string_view file_content);
  explicit Model(ParamDict& params) { read_components(params); }

  ScaleBasis get_scale_basis() const { return preprocessor->get_modality().scale_basis; }
  bool can_learn_classes() const {
    return get_scale_basis() != ScaleBasis::kFrame &&
           preprocessor->get_feature_map_names().size() >= ClassFeatureMaps::kMapCount;
  }
  bool supports_tiling() const {
    return get_scale_basis() != ScaleBasis::kFrame && decoder->is_local();
  }

  // Returns the distance, in working pixels, beyond which no source pixel affects the decoder's
  // maps.
  int compute_receptive_field_radius() const;

  // Returns the context, in source pixels, that must be segmented around a nucleus for its result
  // to equal that in the full image.
  int compute_margin_px(double pixel_nm, bool with_classes, double ring_px) const;

  // Returns the number of which a working grid's first index must be a multiple.
  int get_alignment() const {
    return std::max(pixel_graph.alignment, preprocessor->get_alignment());
  }

  double compute_diameter_px(double pixel_nm) const { return scales.nucleus_nm / pixel_nm; }

  // Returns the working grid of `image` at this pixel size. It is empty for ScaleBasis::kFrame.
  Grid make_grid(const Image& image, double pixel_nm) const;

  // Returns the pixel graph's outputs that the decoder reads, in the decoder's order.
  std::vector<FeatureMap> select_decoder_maps(const std::vector<FeatureMap>& outputs) const;

  std::string card;  // the model card as JSON, which the core does not parse
  size_t file_bytes = 0;
  ScaleConfig scales{};
  std::unique_ptr<Preprocessor> preprocessor;
  // This graph computes a weight, log2(true / assumed pixel size), and optionally a detection map
  // for nuclei of any size, from the preprocessor's feature maps.
  std::optional<Graph> scale_estimator;
  Graph pixel_graph;                     // runs on the preprocessor's feature maps
  std::vector<int> decoder_map_indices;  // the indices of the outputs that the decoder reads
  std::unique_ptr<InstanceDecoder> decoder;
  Measurements measurements;
  std::unique_ptr<Measurement> ring_intensity;
  std::optional<ClassifierModel> classifier;
  std::optional<LinkerModel> linker;

 private:
  void read_components(ParamDict& params);
};

}  // namespace greenseg
