// The message is a polynomial, and its CRC a remainder. Multiplying 16 bytes by a power of x modulo
// the CRC's polynomial moves them onto later ones, and leaves that remainder as it is.
#include "cpu/files/checksum.h"

#include <array>

#include "cpu/simd.h"

DETPOST_TARGET_BEGIN
namespace {

typedef uint64_t Words __attribute__((vector_size(4 * kLanes)));

// Bits are reflected: the highest is the coefficient of x^0.
constexpr uint32_t times_x(uint32_t value, int times) {
  for (; times > 0; --times) value = value >> 1 ^ (value & 1 ? 0xedb88320 : 0);
  return value;
}

constexpr std::array<uint32_t, 256> kByteTable = [] {
  std::array<uint32_t, 256> table = {};
  for (uint32_t byte = 0; byte < 256; ++byte) table[byte] = times_x(byte, 8);
  return table;
}();

uint32_t add_bytes(uint32_t remainder, const void* data, size_t size) {
  for (size_t i = 0; i < size; ++i)
    remainder =
        remainder >> 8 ^ kByteTable[(remainder ^ static_cast<const uint8_t*>(data)[i]) & 255];
  return remainder;
}

// Each 16 bytes of `value`, moved `kBytes` on.
template <int kBytes>
inline Words moved(Words value) {
  constexpr uint64_t kLow = uint64_t(times_x(1u << 31, 8 * kBytes + 32)) << 1;
  constexpr uint64_t kHigh = uint64_t(times_x(1u << 31, 8 * kBytes - 32)) << 1;
  Words factors, low = value, high = value;
  for (int i = 0; i < kLanes / 2; ++i) factors[i] = i % 2 ? kHigh : kLow;
  // As assembly, since the instruction is beyond what the target promises.
#ifndef DETPOST_TARGET_BASELINE
  asm("vpclmulqdq $0x00, %2, %1, %0" : "=x"(low) : "x"(value), "x"(factors));
  asm("vpclmulqdq $0x11, %2, %1, %0" : "=x"(high) : "x"(value), "x"(factors));
#elif defined(__x86_64__)
  asm("pclmulqdq $0x00, %1, %0" : "+x"(low) : "x"(factors));
  asm("pclmulqdq $0x11, %1, %0" : "+x"(high) : "x"(factors));
#else
  (void)factors;  // never called; see checksum_function
#endif
  return low ^ high;
}

}  // namespace

void add_to_checksum(Checksum& sum, const char* data, size_t size, int float_size) {
  constexpr int kWays = 4, kStep = kWays * sizeof(Words);
  // Adding 1 to an exponent whose bits are all set carries into the place of the sign.
  const uint64_t exponents = float_size == 2   ? 0x7c007c007c007c00
                             : float_size == 4 ? 0x7f8000007f800000
                             : float_size == 8 ? 0x7ff0000000000000
                                               : 0;
  const uint64_t ones = exponents & ~(exponents << 1), signs = exponents + ones;
  uint32_t remainder = ~sum.crc;
  uint64_t carried = 0;
  size_t at = 0;
  if (size >= kStep) {
    Words folded[kWays] = {}, first = {remainder}, carries = {};
    for (; at + kStep <= size; at += kStep) {
#pragma GCC unroll 4
      for (int way = 0; way < kWays; ++way) {
        const Words next = load<Words>(data + at + way * sizeof(Words));
        carries |= (next & exponents) + ones;
        folded[way] = moved<kStep>(folded[way]) ^ next;
      }
      folded[0] ^= first, first = Words{};
    }
    Words last = folded[0];
    for (int way = 1; way < kWays; ++way) last = moved<sizeof(Words)>(last) ^ folded[way];
    remainder = add_bytes(0, &last, sizeof(last));
    for (int i = 0; i < kLanes / 2; ++i) carried |= carries[i];
  }
  sum.crc = ~add_bytes(remainder, data + at, size - at);
  for (; at < size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, data + at, lesser<size_t>(8, size - at));
    carried |= (word & exponents) + ones;
  }
  sum.finite &= !(carried & signs);
}

DETPOST_TARGET_END
