// ZIP's CRC-32 and a search for NaN and infinity, in one pass over memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/target.h"

namespace detpost::cpu {

struct Checksum {
  uint32_t crc;
  bool finite = true;
};

// Goes on with `sum`. `float_size` is that of the values in bytes, or 0 if they are not floats.
using AddToChecksum = void (*)(Checksum& sum, const char* data, size_t size, int float_size);
DETPOST_FOR_EACH_TARGET(void add_to_checksum(Checksum&, const char*, size_t, int))

// Null on a CPU without carry-less multiplication.
inline AddToChecksum checksum_function() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("vpclmulqdq")) return DETPOST_DISPATCH(add_to_checksum);
  if (__builtin_cpu_supports("pclmul")) return baseline::add_to_checksum;
#endif
  return nullptr;
}

}  // namespace detpost::cpu
