/* This program is built for the MSVC ABI, but without a C runtime, whose headers are
 * Microsoft's. It segments rgb.raw with a model whose name is not ASCII, and writes labels.raw. */
#include <greenseg.h>

void* __stdcall CreateFileA(const char*, unsigned, unsigned, void*, unsigned, unsigned, void*);
int __stdcall ReadFile(void*, void*, unsigned, unsigned*, void*);
int __stdcall WriteFile(void*, const void*, unsigned, unsigned*, void*);
void __stdcall ExitProcess(unsigned);

enum { kWidth = 260, kHeight = 200, kOpenExisting = 3, kCreateAlways = 2 };
static uint8_t rgb[kHeight][kWidth][3];
static uint32_t labels[kHeight * kWidth];
static const greenseg_image image = {rgb, kWidth, kHeight, sizeof rgb[0], GREENSEG_RGB8};

void start(void) {
  greenseg_model* model;
  greenseg_session* session;
  unsigned byte_count;
  ReadFile(CreateFileA("rgb.raw", 0x80000000, 0, 0, kOpenExisting, 0, 0), rgb, sizeof rgb,
           &byte_count, 0);
  /* This failure makes the library throw and catch an exception internally. */
  if (greenseg_model_open("missing.gsm", &model) != GREENSEG_BAD_FILE) ExitProcess(2);
  if (greenseg_model_open("\xe6\xa0\xb8.gsm", &model) || greenseg_session_create(model, &session) ||
      greenseg_set_threads(session, 2) ||
      greenseg_segment(session, &image, labels, kHeight * kWidth))
    ExitProcess(1);
  WriteFile(CreateFileA("labels.raw", 0x40000000, 0, 0, kCreateAlways, 0, 0), labels, sizeof labels,
            &byte_count, 0);
  ExitProcess(0);
}
