// This libFuzzer target prepends a valid header to an arbitrary model payload, and segments an
// image if the model loads. docs/development.md says how to run it.
#include <greenseg.h>
#include <zlib.h>

#include <cstdlib>
#include <cstring>
#include <vector>

static int load_and_segment(uint32_t version, const uint8_t* payload, size_t size) {
  const uint32_t header[3] = {version, static_cast<uint32_t>(size),
                              static_cast<uint32_t>(crc32(0, payload, size))};
  std::vector<uint8_t> file(8 + sizeof header);
  std::memcpy(&file[0], "GREENSEG", 8);
  std::memcpy(&file[8], header, sizeof header);
  file.insert(file.end(), payload, payload + size);
  greenseg_model* model;
  if (greenseg_model_open_memory(file.data(), file.size(), &model) != GREENSEG_OK) return 0;

  // The images show touching discs: purple on pink in RGB, and bright on dark in grayscale.
  constexpr int kWidth = 53;
  constexpr int kHeight = 40;
  std::vector<uint8_t> rgb, gray;
  for (int index = 0; index < kWidth * kHeight; ++index) {
    const int dy = index / kWidth % 24 - 12;
    const int dx = index % kWidth % 19 - 9;
    const int noise = index * 7919 % 13;
    const bool inside = dy * dy + dx * dx < 100;
    for (const int value : {inside ? 70 : 225, inside ? 40 : 160, inside ? 130 : 205})
      rgb.push_back(value + noise);
    gray.push_back((inside ? 150 : 20) + noise);
  }
  greenseg_session* session;
  greenseg_session_create(model, &session);
  std::vector<uint32_t> labels(gray.size());
  for (const greenseg_image& image :
       {greenseg_image{rgb.data(), kWidth, kHeight, 3 * kWidth, GREENSEG_RGB8},
        greenseg_image{gray.data(), kWidth, kHeight, kWidth, GREENSEG_GREY8}}) {
    if (greenseg_segment(session, &image, labels.data(), labels.size()) != GREENSEG_OK) continue;
    for (const uint32_t label : labels) {
      if (label > greenseg_count(session)) std::abort();
    }
    break;
  }
  greenseg_session_destroy(session);
  greenseg_model_close(model);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* payload, size_t size) {
  return load_and_segment(1, payload, size) + load_and_segment(2, payload, size);
}
