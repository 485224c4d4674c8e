#include "calibration/calibration.h"

#include "base/number_formatting.h"
#include "preprocess/channel_sampling.h"

namespace greenseg {
namespace {

constexpr double kMaxMagnification = 1e4;

[[noreturn]] void throw_out_of_range(const std::string& parameter, double value, double min_value,
                                     double max_value, const std::string& unit) {
  throw std::invalid_argument("the " + parameter + " is " + format_number(value) + unit +
                              ", but this model works from " + format_number(min_value) + " to " +
                              format_number(max_value) + unit);
}

void check_pixel_nm(const ScaleConfig& scales, double pixel_nm) {
  if (pixel_nm == 0 || scales.is_in_range(pixel_nm)) return;
  throw std::invalid_argument("the calibration's pixel size, " + format_number(pixel_nm) +
                              " nm, is out of range, expected " + format_number(scales.min_nm) +
                              " to " + format_number(scales.max_nm) + " nm");
}

}  // namespace

double get_given_pixel_nm(const Model& model, std::optional<double> pixel_size_um,
                          std::optional<double> diameter_px) {
  const ScaleConfig& scales = model.scales;
  const bool uses_pixel_size = model.get_scale_basis() == ScaleBasis::kPixelSize;
  if (pixel_size_um && uses_pixel_size && !scales.is_in_range(*pixel_size_um * 1000)) {
    throw_out_of_range("pixel size", *pixel_size_um, scales.min_nm / 1e3, scales.max_nm / 1e3,
                       " um");
  }
  if (pixel_size_um && !(*pixel_size_um > 0 && std::isfinite(*pixel_size_um))) {
    throw std::invalid_argument("the pixel size is " + format_number(*pixel_size_um) +
                                " um, expected more than 0");
  }
  if (!diameter_px) return uses_pixel_size ? pixel_size_um.value_or(0) * 1000 : 0;
  if (model.get_scale_basis() == ScaleBasis::kFrame) {
    throw std::invalid_argument(
        "the diameter is " + format_number(*diameter_px) +
        " px, but this model segments the full frame and takes no diameter");
  }
  const double nucleus_nm = scales.nucleus_nm;
  if (!scales.is_in_range(nucleus_nm / *diameter_px)) {
    throw_out_of_range("diameter", *diameter_px, nucleus_nm / scales.max_nm,
                       nucleus_nm / scales.min_nm, " px");
  }
  return nucleus_nm / *diameter_px;
}

ImageCalibration get_given_calibration(const Model& model, const CalibrationOptions& options) {
  ImageCalibration calibration;
  calibration.channel = options.channel.value_or(-1);
  calibration.pixel_nm = get_given_pixel_nm(model, options.pixel_size_um, options.diameter_px);
  if (!options.calibration) return calibration;
  const ImageCalibration& given_calibration = *options.calibration;
  if (!options.channel && given_calibration.channel >= 0 &&
      model.preprocessor->get_modality().is_single_channel) {
    calibration.channel = given_calibration.channel;
    // Validation accepts any image whose channel is known, so its earlier outcome is kept.
    calibration.is_modality_mismatch = given_calibration.is_modality_mismatch;
  }
  if (calibration.pixel_nm == 0) {
    calibration.pixel_nm = given_calibration.pixel_nm;
    calibration.is_scale_ambiguous = given_calibration.is_scale_ambiguous;
    calibration.is_scale_from_prior = given_calibration.is_scale_from_prior;
  }
  return calibration;
}

void check_calibration_options(const Model& model, const CalibrationOptions& options) {
  get_given_pixel_nm(model, options.pixel_size_um, options.diameter_px);
  if (options.channel && !model.preprocessor->get_modality().is_single_channel) {
    throw std::invalid_argument("the channel is " + std::to_string(*options.channel) +
                                ", but only a fluorescence model reads a single channel");
  }
  if (options.channel && *options.channel < 0) {
    throw std::invalid_argument("the channel is " + std::to_string(*options.channel) +
                                ", expected 0 or more: channels count from 0");
  }
  if (options.magnification &&
      !(*options.magnification > 0 && *options.magnification < kMaxMagnification)) {
    throw std::invalid_argument("the magnification is " + format_number(*options.magnification) +
                                ", expected more than 0 and less than " +
                                format_number(kMaxMagnification));
  }
  if (options.calibration) check_pixel_nm(model.scales, options.calibration->pixel_nm);
}

void check_calibration(const Model& model, const Image& image, const Calibration& calibration) {
  check_pixel_nm(model.scales, calibration.pixel_nm);
  if (!model.preprocessor->get_modality().is_single_channel) return require_rgb_or_gray(image);
  if (calibration.channel < 0 || calibration.channel >= image.channel_count) {
    throw std::invalid_argument("the channel is " + std::to_string(calibration.channel) +
                                ", but the image has channels 0 to " +
                                std::to_string(image.channel_count - 1));
  }
}

}  // namespace greenseg
