#include "preprocess/stain_matrix.h"

#include "base/deterministic_math.h"
#include "base/number_formatting.h"

namespace greenseg {

std::array<int32_t, 256> make_density_table(int flare) {
  std::array<int32_t, 256> table;
  const double log_white = compute_log(255 + flare);
  for (int value = 0; value < 256; ++value) {
    table[value] =
        static_cast<int32_t>((log_white - compute_log(value + flare)) * kDensityOne + 0.5);
  }
  return table;
}

std::array<ColorVector, 2> compute_unmixing_matrix(const ColorVector& first_stain,
                                                   const ColorVector& second_stain) {
  const double cosine = dot(first_stain, second_stain);
  const double gain = 1 / (1 - cosine * cosine);
  return {add_weighted(gain, first_stain, -gain * cosine, second_stain),
          add_weighted(gain, second_stain, -gain * cosine, first_stain)};
}

namespace {

StainMatrix read_stain_matrix(ParamDict& params, const char* second_stain_key,
                              const StainMatrix& defaults) {
  constexpr double kMaxCosine = 0.99;
  const auto read_stain_vector = [&](const char* key, const ColorVector& default_vector) {
    std::vector<int32_t> components;
    for (const double component : default_vector)
      components.push_back(static_cast<int32_t>(1000 * component + 0.5));
    components = params.read_integers(key, 1, 1000, components);
    ColorVector stain{1.0 * components[0], 1.0 * components[1], 1.0 * components[2]};
    const double length = std::sqrt(dot(stain, stain));
    for (double& component : stain) component /= length;
    return stain;
  };
  const StainMatrix stains{read_stain_vector("haematoxylin", defaults.hematoxylin),
                           read_stain_vector(second_stain_key, defaults.second_stain)};
  const double cosine = dot(stains.hematoxylin, stains.second_stain);
  require_valid_model(cosine < kMaxCosine, std::string("the stain vectors haematoxylin and ") +
                                               second_stain_key + " have a cosine of " +
                                               format_number(cosine) + ", expected less than " +
                                               format_number(kMaxCosine));
  return stains;
}

}  // namespace

StainMatrix read_h_and_e(ParamDict& params) {
  // The defaults are the standard reference vectors for Macenko's method.
  return read_stain_matrix(params, "eosin", {{0.563, 0.720, 0.406}, {0.216, 0.801, 0.558}});
}

StainMatrix read_hematoxylin_and_dab(ParamDict& params) {
  return read_stain_matrix(params, "dab", kHematoxylinAndDab);
}

}  // namespace greenseg
