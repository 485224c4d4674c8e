/* segment MODEL FORMAT WIDTH HEIGHT PIXEL_SIZE_UM THREADS RUNS < PIXELS > LABELS
 *
 * Calls the C API without Python, for emulators and benchmarks. Prints the fastest run's time in
 * seconds and the operation count on stderr. */
#include <greenseg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void check_status(greenseg_status status) {
  if (status == GREENSEG_OK) return;
  fprintf(stderr, "%s\n", greenseg_message());
  exit(1);
}

static double read_clock_s(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int argc, char** argv) {
  static const int kPixelBytes[] = {1, 2, 3, 3, 4, 4, 6};
  if (argc != 8) return 2;
  const int format = atoi(argv[2]);
  const int width = atoi(argv[3]);
  const int height = atoi(argv[4]);
  const size_t pixel_count = (size_t)width * height;
  void* pixels = calloc(pixel_count, kPixelBytes[format]);
  uint32_t* labels = calloc(pixel_count, sizeof *labels);
  if (fread(pixels, kPixelBytes[format], pixel_count, stdin) != pixel_count) return 2;

  greenseg_model* model;
  greenseg_session* session;
  check_status(greenseg_model_open(argv[1], &model));
  check_status(greenseg_session_create(model, &session));
  check_status(greenseg_set_scale(session, atof(argv[5]), 0));
  check_status(greenseg_set_threads(session, atoi(argv[6])));
  const greenseg_image image = {pixels, width, height, width * kPixelBytes[format], format};
  double min_seconds = 1e9;
  double operation_count = 0;
  for (int run = atoi(argv[7]); run > 0; --run) {
    const double start_s = read_clock_s();
    check_status(greenseg_segment(session, &image, labels, pixel_count));
    const double seconds = read_clock_s() - start_s;
    min_seconds = seconds < min_seconds ? seconds : min_seconds;
    operation_count = greenseg_get_cost(session)->flops + greenseg_get_cost(session)->integer_ops;
  }
  fwrite(labels, sizeof *labels, pixel_count, stdout);
  fprintf(stderr, "%.9f %.0f\n", min_seconds, operation_count);
  greenseg_session_destroy(session);
  greenseg_model_close(model);
  free(labels);
  free(pixels);
  return 0;
}
