#include <stdexcept>

#include "base/system.h"
#include "kernels/kernels.h"

#if defined(__arm__)
#include <sys/auxv.h>
#endif

namespace greenseg {

extern const Kernels kScalarKernels, kSse4Kernels, kAvx2Kernels, kAvx512Kernels, kNeonKernels;

std::vector<const Kernels*> get_available_kernels() {
  std::vector<const Kernels*> supported{&kScalarKernels};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.1")) supported.push_back(&kSse4Kernels);
  if (__builtin_cpu_supports("avx2")) supported.push_back(&kAvx2Kernels);
  if (__builtin_cpu_supports("avx512bw")) supported.push_back(&kAvx512Kernels);
#elif defined(__aarch64__)
  supported.push_back(&kNeonKernels);
#elif defined(__arm__) && __ARM_ARCH >= 7
  if (getauxval(AT_HWCAP) & HWCAP_ARM_NEON) supported.push_back(&kNeonKernels);
#endif
  return supported;
}

const Kernels& select_kernels() {
  const std::vector<const Kernels*> supported = get_available_kernels();
  const std::string requested_isa = get_environment_variable("GREENSEG_ISA");
  if (requested_isa.empty()) return *supported.back();
  std::string supported_names;
  for (const Kernels* kernels : supported) {
    if (kernels->name == requested_isa) return *kernels;
    supported_names += (supported_names.empty() ? "" : ", ") + std::string(kernels->name);
  }
  throw std::invalid_argument("GREENSEG_ISA is '" + requested_isa + "', but this CPU runs only: " +
                              supported_names + "; set it to one of these, or unset it");
}

}  // namespace greenseg
