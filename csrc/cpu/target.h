// Run-time choice of the instruction set.
//
// A SIMD source is compiled once for each level, with its code between DETPOST_TARGET_BEGIN and
// DETPOST_TARGET_END. That gives the code a namespace of its own and enables the instructions for
// it alone, so the linker cannot hand a wide copy of a shared inline function to an old CPU.
#pragma once

#include <string>
#include <vector>

namespace detpost::cpu {

// The levels that this CPU runs, narrowest first.
std::vector<std::string> simd_levels();
// The index of the level in use: the widest, unless one was set.
int simd_level();
void set_simd_level(int index);

}  // namespace detpost::cpu

#ifdef __x86_64__
#define DETPOST_FOR_EACH_TARGET(...) \
  namespace baseline {               \
  __VA_ARGS__;                       \
  }                                  \
  namespace avx2 {                   \
  __VA_ARGS__;                       \
  }                                  \
  namespace avx512 {                 \
  __VA_ARGS__;                       \
  }
#define DETPOST_DISPATCH(function)                                        \
  (::detpost::cpu::simd_level() == 2   ? ::detpost::cpu::avx512::function \
   : ::detpost::cpu::simd_level() == 1 ? ::detpost::cpu::avx2::function   \
                                       : ::detpost::cpu::baseline::function)
#else
#define DETPOST_FOR_EACH_TARGET(...) \
  namespace baseline {               \
  __VA_ARGS__;                       \
  }
#define DETPOST_DISPATCH(function) ::detpost::cpu::baseline::function
#endif

#define DETPOST_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define DETPOST_ENABLE(features) \
  DETPOST_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define DETPOST_DISABLE DETPOST_PRAGMA(clang attribute pop)
#else
#define DETPOST_ENABLE(features) \
  DETPOST_PRAGMA(GCC push_options) DETPOST_PRAGMA(GCC target features)
#define DETPOST_DISABLE DETPOST_PRAGMA(GCC pop_options)
#endif

#if defined(DETPOST_TARGET_AVX512)
#define DETPOST_TARGET_BEGIN                                              \
  DETPOST_ENABLE("avx2,bmi,bmi2,f16c,avx512f,avx512vl,avx512dq,avx512bw") \
  namespace detpost::cpu::avx512 {
#define DETPOST_TARGET_END \
  }                        \
  DETPOST_DISABLE
#elif defined(DETPOST_TARGET_AVX2)
#define DETPOST_TARGET_BEGIN           \
  DETPOST_ENABLE("avx2,bmi,bmi2,f16c") \
  namespace detpost::cpu::avx2 {
#define DETPOST_TARGET_END \
  }                        \
  DETPOST_DISABLE
#elif defined(DETPOST_TARGET_BASELINE)
#define DETPOST_TARGET_BEGIN namespace detpost::cpu::baseline {
#define DETPOST_TARGET_END }
#endif
