// Columns to rows of text.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cpu/buffer.h"

namespace detpost::cpu::text {

// One value of each row, and the text that stands before it.
struct Field {
  enum Type { kInt64, kFloat64, kFloat32, kIndex };  // the last is an int64 that picks from `texts`

  std::string prefix;
  Type type;
  const void* values;
  bool optional;  // whether a NaN or an empty text is left out, with the prefix
  bool is_json;   // whether NaN is null and infinity 1e999, rather than nan and inf
  std::vector<std::string> texts;
};

// Numbers get the fewest digits that read back alike: doubles as in Python, floats as in NumPy.
Buffer<char> write_rows(const std::vector<Field>& fields, const std::string& ending, int64_t rows);

}  // namespace detpost::cpu::text
