/* count_nuclei MODEL IMAGE
 *
 * Prints the objects in an 8-bit binary PPM or PGM image, and the energy used to segment it.
 *
 *   cc count_nuclei.c $(pkg-config --cflags --libs greenseg) -o count_nuclei
 */
#include <greenseg.h>
#include <stdio.h>
#include <stdlib.h>

static void require_true(int condition, const char* message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check_status(greenseg_status status) {
  require_true(status == GREENSEG_OK, greenseg_message());
}

int main(int argc, char** argv) {
  require_true(argc == 3, "usage: count_nuclei MODEL IMAGE");
  FILE* file = fopen(argv[2], "rb");
  int format_digit, width, height;
  require_true(file && fscanf(file, "P%1d %5d %5d 255%*c", &format_digit, &width, &height) == 3,
               "cannot read the header of IMAGE, expected an 8-bit binary PPM or PGM file");
  const size_t channel_count = format_digit == 6 ? 3 : 1;
  const size_t pixel_count = (size_t)width * height;
  void* pixels = calloc(pixel_count, channel_count);
  uint32_t* labels = calloc(pixel_count, sizeof *labels);
  require_true(pixels && labels && fread(pixels, channel_count, pixel_count, file) == pixel_count,
               "cannot read the pixels of IMAGE: the file is truncated or memory is exhausted");
  fclose(file);

  greenseg_model* model;
  greenseg_session* session;
  check_status(greenseg_model_open(argv[1], &model));
  check_status(greenseg_session_create(model, &session));
  const greenseg_image image = {pixels, width, height, width * channel_count,
                                channel_count == 3 ? GREENSEG_RGB8 : GREENSEG_GREY8};
  check_status(greenseg_segment(session, &image, labels, pixel_count));

  const double* row = greenseg_measurements(session);
  for (size_t id = 1; id <= greenseg_count(session); ++id, row += greenseg_column_count(session)) {
    printf("%zu: %.0f pixels at (%.1f, %.1f)\n", id, row[2], row[0], row[1]);
  }
  for (size_t i = 0; greenseg_warning(session, i); ++i)
    fprintf(stderr, "warning: %s\n", greenseg_warning(session, i));
  const greenseg_cost* cost = greenseg_get_cost(session);
  printf("%zu objects; %.2g J, %s\n", greenseg_count(session), cost->energy_j, cost->energy_method);

  greenseg_session_destroy(session);
  greenseg_model_close(model);
  free(labels);
  free(pixels);
  return 0;
}
