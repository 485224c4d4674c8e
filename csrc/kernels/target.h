// These macros compile a section of one file for a newer instruction set than the baseline.
// Standard headers must be included before the section, so that shared inline functions keep the
// baseline.
#pragma once

#define GREENSEG_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define GREENSEG_BEGIN_TARGET(isa) \
  GREENSEG_PRAGMA(clang attribute push(__attribute__((target(isa))), apply_to = function))
#define GREENSEG_END_TARGET GREENSEG_PRAGMA(clang attribute pop)
#else
#define GREENSEG_BEGIN_TARGET(isa) \
  GREENSEG_PRAGMA(GCC push_options) GREENSEG_PRAGMA(GCC target(isa))
#define GREENSEG_END_TARGET GREENSEG_PRAGMA(GCC pop_options)
#endif

#define GREENSEG_INLINE inline __attribute__((always_inline))
