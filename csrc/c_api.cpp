// Implements include/greenseg.h.
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/contours.h"
#include "base/system.h"
#include "include/greenseg.h"
#include "model/model_file.h"
#include "session/stack.h"
#include "warning_text.h"

using namespace greenseg;

struct greenseg_model {
  std::shared_ptr<const Model> model;
};

struct greenseg_session {
  explicit greenseg_session(std::shared_ptr<const Model> model) : session(std::move(model)) {}

  Session session;
  Options options;
  std::optional<StreamCalibration> stream;  // Present while greenseg_set_hold is on.
  std::optional<Result> result;
  // The size of the label image. Both are 0 for a stack.
  int width = 0;
  int height = 0;
  greenseg_cost cost{};
  std::array<greenseg_stage, kStageCount> stages{};
  std::vector<std::string> column_names;
  std::vector<const char*> warnings;
  std::vector<greenseg_summary> summaries;
  std::vector<uint8_t> interleaved_pixels;
  Contours contours;
  std::vector<greenseg_ring> rings;
};

namespace {

thread_local char last_error_message[512];

struct FileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Runs `operation`, and converts any exception to a status and the thread's error message.
template <class Operation>
greenseg_status run_guarded(Operation operation) noexcept {
  const auto report_error = [](greenseg_status status, const char* text) {
    std::snprintf(last_error_message, sizeof last_error_message, "%s", text);
    return status;
  };
  try {
    operation();
    return GREENSEG_OK;
  } catch (const ModelError& error) {
    return report_error(GREENSEG_BAD_MODEL, error.what());
  } catch (const FileError& error) {
    return report_error(GREENSEG_BAD_FILE, error.what());
  } catch (const std::invalid_argument& error) {
    return report_error(GREENSEG_BAD_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return report_error(GREENSEG_NO_MEMORY, "not enough memory");
  } catch (const std::exception& error) {
    return report_error(GREENSEG_SYSTEM_ERROR, error.what());
  }
}

template <class T>
T* require_non_null(T* pointer, const char* name) {
  if (pointer == nullptr)
    throw std::invalid_argument(std::string(name) + " is null, expected a valid pointer");
  return pointer;
}

// Applies `modify` to a copy of the session's options, and stores the copy only if it is valid.
template <class Modifier>
greenseg_status update_options(greenseg_session* session, Modifier modify) {
  return run_guarded([&] {
    Options options = require_non_null(session, "session")->options;
    modify(options);
    check_options(session->session.model(), options);
    session->options = options;
  });
}

std::vector<uint8_t> read_file(const char* path) {
  const auto throw_file_error = [&] {
    throw FileError(std::string(path) + ": " + std::generic_category().message(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(open_file(path), std::fclose);
  if (!file) throw_file_error();
  std::vector<uint8_t> bytes;
  for (size_t size = 0; size == bytes.size() && size <= kMaxModelBytes;) {
    bytes.resize(size + (1 << 20));
    size += std::fread(&bytes[size], 1, bytes.size() - size, file.get());
    if (std::ferror(file.get())) throw_file_error();
    if (std::feof(file.get())) {
      bytes.resize(size);
      return bytes;
    }
  }
  return bytes;
}

Image as_image(const greenseg_image& image) {
  struct PixelLayout {
    SampleType sample_type;
    int channel_count;
    int pixel_stride;
    bool is_bgr;
  };
  constexpr PixelLayout kLayouts[] = {
      {SampleType::kUint8, 1, 1, false},  {SampleType::kUint16, 1, 1, false},
      {SampleType::kUint8, 3, 3, false},  {SampleType::kUint8, 3, 3, true},
      {SampleType::kUint8, 3, 4, false},  {SampleType::kUint8, 3, 4, true},
      {SampleType::kUint16, 3, 3, false}, {SampleType::kFloat32, 1, 1, false}};
  if (image.format < GREENSEG_GREY8 || image.format > GREENSEG_GREY_FLOAT) {
    throw std::invalid_argument("the format is " + std::to_string(image.format) +
                                ", expected a greenseg_format");
  }
  const PixelLayout& layout = kLayouts[image.format];
  return {static_cast<const uint8_t*>(image.pixels),
          image.width,
          image.height,
          image.stride_bytes,
          layout.sample_type,
          layout.channel_count,
          layout.pixel_stride,
          layout.is_bgr};
}

void store_cost(greenseg_session& session) {
  const Cost& cost = session.result->cost;
  for (int stage = 0; stage < kStageCount; ++stage) {
    const OpCount& op_count = cost.op_counts[stage];
    session.stages[stage] = {get_stage_name(stage), op_count.flops, op_count.integer_ops,
                             op_count.bytes, cost.seconds[stage]};
  }
  const OpCount total = cost.sum_op_counts();
  const Energy& energy = session.result->energy;
  session.cost = {total.flops,      total.integer_ops,   total.bytes,
                  cost.cpu_seconds, energy.joules,       energy.method.c_str(),
                  energy.carbon_g,  energy.equation_8_j, session.stages.data(),
                  kStageCount};
}

void store_summaries(greenseg_session& session) {
  const double pixel_size_um = session.options.pixel_size_um.value_or(NAN);
  session.summaries.clear();
  for (const RegionStatistics& statistics : session.result->statistics) {
    session.summaries.push_back(
        {statistics.object_count, statistics.compute_median_area_px(),
         statistics.compute_tissue_area_mm2(pixel_size_um),
         statistics.compute_density_per_mm2(statistics.object_count, pixel_size_um),
         statistics.compute_positive_percent(), statistics.compute_h_score(),
         statistics.class_counts.empty() ? nullptr : statistics.class_counts.data()});
  }
}

Annotation to_annotation(const greenseg_region& region) {
  Annotation annotation;
  for (size_t ring = 0; ring < region.ring_count; ++ring) {
    const uint64_t end = uint64_t{annotation.starts.back()} +
                         require_non_null(region.ring_sizes, "ring_sizes")[ring];
    if (end > kMaxPixels) {
      throw std::invalid_argument("ring_sizes sums to at least " + std::to_string(end) +
                                  " corners, expected at most " + std::to_string(kMaxPixels));
    }
    annotation.starts.push_back(static_cast<uint32_t>(end));
  }
  const double* corners = require_non_null(region.corners, "corners");
  annotation.corners.assign(corners, corners + 2 * size_t{annotation.starts.back()});
  annotation.is_exclusion = region.excluded != 0;
  return annotation;
}

std::string format_layout(const greenseg_image& image) {
  return std::to_string(image.width) + " x " + std::to_string(image.height) + " in format " +
         std::to_string(image.format);
}

// Returns the channels as one image. With several channels, the result is a view of `storage`.
Image interleave_channels(const greenseg_image* channels, size_t channel_count,
                          std::vector<uint8_t>& storage) {
  if (channel_count < 1 || channel_count > kMaxImageChannels) {
    throw std::invalid_argument("channel_count is " + std::to_string(channel_count) +
                                ", expected 1 to " + std::to_string(kMaxImageChannels) +
                                " channels");
  }
  Image interleaved = as_image(*require_non_null(channels, "channels"));
  for (size_t channel = 0; channel < channel_count; ++channel) {
    const Image channel_image = as_image(channels[channel]);
    check_image(channel_image);
    if (channel_image.channel_count != 1 || channel_image.sample_type != interleaved.sample_type ||
        channel_image.width != interleaved.width || channel_image.height != interleaved.height) {
      throw std::invalid_argument(
          "channel " + std::to_string(channel) + " is " + format_layout(channels[channel]) +
          ", expected a grey format and the size and format of channel 0 (" +
          format_layout(channels[0]) + ")");
    }
    if (channel_count == 1) return channel_image;
    storage.resize(channel_image.size() * channel_count *
                   static_cast<int>(channel_image.sample_type));
    channel_image.dispatch_sample_type([&](auto type) {
      auto* output = reinterpret_cast<decltype(type)*>(storage.data()) + channel;
      for (int y = 0; y < channel_image.height; ++y) {
        const auto* samples = channel_image.get_samples<decltype(type)>(y, 0);
        for (int x = 0; x < channel_image.width; ++x)
          output[(size_t(y) * channel_image.width + x) * channel_count] = samples[x];
      }
    });
  }
  interleaved.pixels = storage.data();
  interleaved.channel_count = static_cast<int>(channel_count);
  interleaved.pixel_stride = interleaved.channel_count;
  interleaved.stride_bytes = static_cast<ptrdiff_t>(storage.size() / interleaved.height);
  return interleaved;
}

void check_capacity(const uint32_t* labels, size_t capacity, uint64_t pixel_count) {
  require_non_null(labels, "labels");
  if (capacity >= pixel_count) return;
  throw std::invalid_argument("capacity is too small: the buffer holds " +
                              std::to_string(capacity) + " labels, expected at least " +
                              std::to_string(pixel_count) + " (one per pixel)");
}

void store_result(greenseg_session& session, Result result, int width, int height) {
  session.result = std::move(result);
  session.width = width;
  session.height = height;
  session.warnings = format_warnings(session.result->quality);
  session.column_names.clear();
  for (const Column& column : session.result->table.columns)
    session.column_names.push_back(column.get_name());
  store_cost(session);
  store_summaries(session);
}

void segment_image(greenseg_session& session, const Image& image, uint32_t* labels,
                   size_t capacity) {
  check_image(image);
  check_capacity(labels, capacity, image.size());
  session.session.prepare_operation();
  StreamCalibration* stream = session.stream ? &*session.stream : nullptr;
  store_result(session, session.session.segment(image, session.options, labels, stream),
               image.width, image.height);
}

const Result* find_result(const greenseg_session* session) {
  return session && session->result ? &*session->result : nullptr;
}

}  // namespace

const char* greenseg_version(void) { return GREENSEG_VERSION; }
const char* greenseg_message(void) { return last_error_message; }

const char* greenseg_code_path(void) {
  const char* name = nullptr;
  run_guarded([&] { name = select_kernels().name; });
  return name;
}

greenseg_status greenseg_model_open(const char* path, greenseg_model** model) {
  std::vector<uint8_t> bytes;
  const greenseg_status status = run_guarded([&] {
    *require_non_null(model, "model") = nullptr;
    bytes = read_file(require_non_null(path, "path"));
  });
  return status == GREENSEG_OK ? greenseg_model_open_memory(bytes.data(), bytes.size(), model)
                               : status;
}

greenseg_status greenseg_model_open_memory(const void* bytes, size_t size, greenseg_model** model) {
  return run_guarded([&] {
    *require_non_null(model, "model") = nullptr;
    const auto* data =
        static_cast<const char*>(size > 0 ? require_non_null(bytes, "bytes") : bytes);
    *model = new greenseg_model{std::make_shared<const Model>(std::string_view(data, size))};
  });
}

void greenseg_model_close(greenseg_model* model) { delete model; }
const char* greenseg_model_card(const greenseg_model* model) {
  return model ? model->model->card.c_str() : nullptr;
}

const char* greenseg_model_class(const greenseg_model* model, size_t index) {
  const bool is_valid_index =
      model && model->model->classifier && index < model->model->classifier->names.size();
  return is_valid_index ? model->model->classifier->names[index].c_str() : nullptr;
}

greenseg_status greenseg_session_create(const greenseg_model* model, greenseg_session** session) {
  return run_guarded([&] {
    *require_non_null(session, "session") = nullptr;
    *session = new greenseg_session(require_non_null(model, "model")->model);
  });
}

void greenseg_session_destroy(greenseg_session* session) { delete session; }

greenseg_status greenseg_set_threads(greenseg_session* session, int32_t thread_count) {
  return update_options(session, [&](Options& options) { options.threads = thread_count; });
}

greenseg_status greenseg_set_scale(greenseg_session* session, double pixel_size_um,
                                   double diameter_px) {
  const auto to_optional = [](double value) {
    return value == 0 ? std::nullopt : std::optional(value);
  };
  return update_options(session, [&](Options& options) {
    options.pixel_size_um = to_optional(pixel_size_um);
    options.diameter_px = to_optional(diameter_px);
  });
}

greenseg_status greenseg_set_channel(greenseg_session* session, int32_t channel) {
  return update_options(session, [&](Options& options) {
    options.channel = channel == -1 ? std::nullopt : std::optional(channel);
  });
}

greenseg_status greenseg_set_hold(greenseg_session* session, int32_t hold) {
  return run_guarded([&] {
    require_non_null(session, "session")->stream.reset();
    if (hold != 0) session->stream.emplace();
  });
}

greenseg_status greenseg_set_force(greenseg_session* session, int32_t force) {
  return update_options(session, [&](Options& options) { options.force = force != 0; });
}

greenseg_status greenseg_set_energy(greenseg_session* session, double grid_g_per_kwh,
                                    double core_watts) {
  return update_options(session,
                        [&](Options& options) { options.energy = {grid_g_per_kwh, core_watts}; });
}

greenseg_status greenseg_set_classes(greenseg_session* session, int32_t classes) {
  return update_options(session, [&](Options& options) { options.classes = classes != 0; });
}

greenseg_status greenseg_set_ring(greenseg_session* session, double width_px) {
  return update_options(session, [&](Options& options) { options.ring_px = width_px; });
}

greenseg_status greenseg_set_positive(greenseg_session* session, const char* column,
                                      const double* thresholds, size_t threshold_count) {
  return update_options(session, [&](Options& options) {
    options.positive = {column ? column : "", {}};
    for (size_t i = 0; i < threshold_count; ++i)
      options.positive.thresholds.push_back(require_non_null(thresholds, "thresholds")[i]);
  });
}

greenseg_status greenseg_set_regions(greenseg_session* session, const greenseg_region* regions,
                                     size_t region_count) {
  return update_options(session, [&](Options& options) {
    std::vector<Annotation> annotations;
    for (size_t i = 0; i < region_count; ++i)
      annotations.push_back(to_annotation(require_non_null(regions, "regions")[i]));
    options.annotations = std::make_shared<Annotations>(std::move(annotations));
  });
}

greenseg_status greenseg_segment(greenseg_session* session, const greenseg_image* image,
                                 uint32_t* labels, size_t capacity) {
  return run_guarded([&] {
    require_non_null(session, "session")->result.reset();
    segment_image(*session, as_image(*require_non_null(image, "image")), labels, capacity);
  });
}

greenseg_status greenseg_segment_channels(greenseg_session* session, const greenseg_image* channels,
                                          size_t channel_count, uint32_t* labels, size_t capacity) {
  return run_guarded([&] {
    require_non_null(session, "session")->result.reset();
    segment_image(*session,
                  interleave_channels(channels, channel_count, session->interleaved_pixels), labels,
                  capacity);
  });
}

greenseg_status greenseg_segment_stack(greenseg_session* session, const greenseg_image* planes,
                                       size_t plane_count, size_t channel_count, uint32_t* labels,
                                       size_t capacity) {
  return run_guarded([&] {
    require_non_null(session, "session")->result.reset();
    if (plane_count < 1 || plane_count > INT32_MAX) {
      throw std::invalid_argument("plane_count is " + std::to_string(plane_count) +
                                  ", expected 2 to " + std::to_string(INT32_MAX));
    }
    const ImageReader read_plane = [&](int z) {
      return interleave_channels(require_non_null(planes, "planes") + z * channel_count,
                                 channel_count, session->interleaved_pixels);
    };
    const size_t plane_pixel_count = read_plane(0).size();
    check_capacity(labels, capacity, uint64_t{plane_pixel_count} * plane_count);
    session->session.prepare_operation();
    if (session->stream) session->stream->reset();
    Stack stack(session->session, read_plane, static_cast<int>(plane_count), session->options);
    for (size_t z = 0; z < plane_count; ++z)
      stack.rasterize_plane(read_plane(static_cast<int>(z)), labels + z * plane_pixel_count);
    store_result(*session, stack.get_result(), 0, 0);
  });
}

greenseg_status greenseg_cell_labels(greenseg_session* session, uint32_t* labels, size_t capacity) {
  return run_guarded([&] {
    if (!find_result(session) || session->result->table.find_column("ring_area") < 0) {
      throw std::invalid_argument(
          "session has no result with a ring; call greenseg_set_ring and then greenseg_segment");
    }
    check_capacity(labels, capacity, uint64_t(session->width) * session->height);
    rasterize_masks(session->result->cell_masks, {0, 0, session->width, session->height}, labels);
  });
}

size_t greenseg_count(const greenseg_session* session) {
  return find_result(session) ? session->result->table.get_row_count() : 0;
}

const char* greenseg_warning(const greenseg_session* session, size_t index) {
  return find_result(session) && index < session->warnings.size() ? session->warnings[index]
                                                                  : nullptr;
}

size_t greenseg_column_count(const greenseg_session* session) {
  return find_result(session) ? session->result->table.columns.size() : 0;
}

const char* greenseg_column_name(const greenseg_session* session, size_t column) {
  return column < greenseg_column_count(session) ? session->column_names[column].c_str() : nullptr;
}

const double* greenseg_measurements(const greenseg_session* session) {
  return find_result(session) ? session->result->table.values.data() : nullptr;
}

const greenseg_summary* greenseg_get_summary(const greenseg_session* session, ptrdiff_t region) {
  const size_t index = static_cast<size_t>(region) + 1;
  return find_result(session) && index < session->summaries.size() ? &session->summaries[index]
                                                                   : nullptr;
}

greenseg_status greenseg_outlines(greenseg_session* session, const uint32_t* labels,
                                  const greenseg_ring** rings, size_t* ring_count) {
  return run_guarded([&] {
    *require_non_null(rings, "rings") = nullptr;
    *require_non_null(ring_count, "ring_count") = 0;
    if (!require_non_null(session, "session")->result || session->width == 0)
      throw std::invalid_argument("session has no 2D result; call greenseg_segment first");
    session->contours =
        trace_contours(require_non_null(labels, "labels"), session->width, session->height);
    const Contours& contours = session->contours;
    session->rings.clear();
    for (size_t i = 0; i < contours.ids.size(); ++i) {
      session->rings.push_back({contours.ids[i], contours.starts[i + 1] - contours.starts[i],
                                &contours.vertices[2 * contours.starts[i]]});
    }
    *rings = session->rings.data();
    *ring_count = session->rings.size();
  });
}

const greenseg_cost* greenseg_get_cost(const greenseg_session* session) {
  return find_result(session) ? &session->cost : nullptr;
}
