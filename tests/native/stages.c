/* valgrind --tool=callgrind --callgrind-out-file=counts stages MODEL FORMAT WIDTH HEIGHT OPTION <
 * PIXELS
 *
 * Prints each stage's name, counted operations and executed instructions. The library's clock is
 * replaced, through the linker's --wrap, by one that advances a nanosecond for each instruction. */
#include <greenseg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <valgrind/callgrind.h>

int __wrap_clock_gettime(clockid_t clock, struct timespec* now) {
  static long long instruction_count = 0;
  static long long dump_count = 0;
  char name[32];
  char line[4096];
  (void)clock;
  CALLGRIND_DUMP_STATS;
  snprintf(name, sizeof name, "counts.%lld", ++dump_count);
  FILE* dump = fopen(name, "r");
  while (fgets(line, sizeof line, dump) && strncmp(line, "summary:", 8) != 0) continue;
  instruction_count += atoll(line + 8);
  fclose(dump);
  remove(name);
  now->tv_sec = instruction_count / 1000000000;
  now->tv_nsec = instruction_count % 1000000000;
  CALLGRIND_ZERO_STATS;
  return 0;
}

static void check_status(greenseg_status status) {
  if (status == GREENSEG_OK) return;
  fprintf(stderr, "%s\n", greenseg_message());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const int format = atoi(argv[2]);
  const int width = atoi(argv[3]);
  const int height = atoi(argv[4]);
  const size_t pixel_count = (size_t)width * height;
  const size_t stride_bytes = (size_t)width * (format + 1);
  void* pixels = malloc(stride_bytes * height);
  uint32_t* labels = malloc(2 * pixel_count * sizeof *labels);
  if (fread(pixels, stride_bytes, height, stdin) != (size_t)height) return 2;

  greenseg_model* model;
  greenseg_session* session;
  check_status(greenseg_model_open(argv[1], &model));
  check_status(greenseg_session_create(model, &session));
  check_status(greenseg_set_classes(session, strcmp(argv[5], "classes") == 0));
  check_status(greenseg_set_ring(session, strcmp(argv[5], "ring") == 0 ? 4 : 0));
  /* The diameter is given for a stack, because its scale search would dominate the run time. */
  check_status(greenseg_set_scale(session, 0, strcmp(argv[5], "stack") == 0 ? 24 : 0));
  const greenseg_image image = {pixels, width, height, stride_bytes, format};
  const greenseg_image planes[] = {image, image};
  check_status(strcmp(argv[5], "stack") == 0
                   ? greenseg_segment_stack(session, planes, 2, 1, labels, 2 * pixel_count)
                   : greenseg_segment(session, &image, labels, pixel_count));
  const greenseg_cost* cost = greenseg_get_cost(session);
  for (size_t i = 0; i < cost->stage_count; ++i) {
    const greenseg_stage* stage = &cost->stages[i];
    printf("%s %.0f %.0f\n", stage->name, (double)(stage->flops + stage->integer_ops),
           stage->seconds * 1e9);
  }
  return 0;
}
