#include "cpu/target.h"

#include <atomic>

namespace detpost::cpu {

std::vector<std::string> simd_levels() {
  std::vector<std::string> levels = {"baseline"};
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every CPU with AVX2 and BMI2 also has F16C, which older compilers cannot ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return levels;
  levels.push_back("avx2");
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    levels.push_back("avx512");
  }
#endif
  return levels;
}

static std::atomic<int> chosen_level{int(simd_levels().size()) - 1};

int simd_level() { return chosen_level.load(std::memory_order_relaxed); }

void set_simd_level(int index) { chosen_level = index; }

}  // namespace detpost::cpu
