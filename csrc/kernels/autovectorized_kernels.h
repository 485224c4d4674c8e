// The kernels that the compiler auto-vectorizes. Each instruction set's source file includes this
// header inside an unnamed namespace, so that it is compiled for that instruction set.

void add_row(const uint8_t* __restrict row, uint16_t weight, uint16_t* __restrict sums, int count) {
  for (int i = 0; i < count; ++i) sums[i] += weight * row[i];
}

void sample_rays(const RayGeometry& geometry, const int* radii, const int* radial_offsets,
                 int sample_count, uint32_t* output) {
  const int stride = geometry.stride;
  const int max_y = (geometry.height - 1) << 8;
  const int max_x = (geometry.width - 1) << 8;
  for (int sample = 0; sample < sample_count; ++sample, output += kRayCount) {
    int pixel_indices[kRayCount];
    uint32_t fractions_y[kRayCount],
        fractions_x[kRayCount];  // each is stored in both 16-bit halves
    for (int ray = 0; ray < kRayCount; ++ray) {
      const int radius = radii[ray] + radial_offsets[sample];
      int y = geometry.center_y + (geometry.step_y[ray] * radius >> 8);
      int x = geometry.center_x + (geometry.step_x[ray] * radius >> 8);
      y = y < 0 ? 0 : y;
      y = y > max_y ? max_y : y;
      x = x < 0 ? 0 : x;
      x = x > max_x ? max_x : x;
      pixel_indices[ray] = (y >> 8) * stride + (x >> 8);
      fractions_y[ray] = (y & 255) | (y & 255) << 16;
      fractions_x[ray] = (x & 255) | (x & 255) << 16;
    }
    uint32_t upper[2 * kRayCount], lower[2 * kRayCount], corners[4][kRayCount];
    for (int ray = 0; ray < kRayCount; ++ray) {
      __builtin_memcpy(upper + 2 * ray, geometry.pixels + pixel_indices[ray], 8);
      __builtin_memcpy(lower + 2 * ray, geometry.pixels + pixel_indices[ray] + stride, 8);
    }
    for (int ray = 0; ray < kRayCount; ++ray) {
      corners[0][ray] = upper[2 * ray];
      corners[1][ray] = upper[2 * ray + 1];
      corners[2][ray] = lower[2 * ray];
      corners[3][ray] = lower[2 * ray + 1];
    }
    // Each 16-bit lane holds two channels. Intermediate values may wrap, but the result cannot.
    uint16_t channel_pairs[4][2 * kRayCount], weights_y[2 * kRayCount], weights_x[2 * kRayCount];
    uint16_t interpolated[2 * kRayCount];
    __builtin_memcpy(channel_pairs, corners, sizeof channel_pairs);
    __builtin_memcpy(weights_y, fractions_y, sizeof weights_y);
    __builtin_memcpy(weights_x, fractions_x, sizeof weights_x);
    for (int i = 0; i < 2 * kRayCount; ++i) {
      const uint16_t a = channel_pairs[0][i];
      const uint16_t b = channel_pairs[1][i];
      const uint16_t c = channel_pairs[2][i];
      const uint16_t d = channel_pairs[3][i];
      const uint16_t y = weights_y[i];
      const uint16_t x = weights_x[i];
      const auto lerp = [](uint16_t start, uint16_t end, uint16_t fraction) -> uint16_t {
        return static_cast<uint16_t>((start << 8) + (end - start) * fraction + 128) >> 8;
      };
      interpolated[i] = lerp(lerp(a & 255, c & 255, y), lerp(b & 255, d & 255, y), x) |
                        lerp(lerp(a >> 8, c >> 8, y), lerp(b >> 8, d >> 8, y), x) << 8;
    }
    __builtin_memcpy(output, interpolated, sizeof interpolated);
  }
}
