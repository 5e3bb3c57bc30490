#include "cpu/text/rows.h"

#include <charconv>
#include <cmath>
#include <string_view>

namespace detpost::cpu::text {
namespace {

constexpr size_t kLongestNumber = 32;

template <class T>
T value_at(const Field& field, int64_t row) {
  return static_cast<const T*>(field.values)[row];
}

void add(Buffer<char>& out, std::string_view text) {
  out.grow(text.copy(out.room(text.size()), text.size()));
}

// From `large` on, and under 1e-4, a number gets an exponent.
template <class T>
void add_number(Buffer<char>& out, const Field& field, T value, double large) {
  if (field.optional && std::isnan(value)) return;
  add(out, field.prefix);
  if (std::isnan(value)) return add(out, field.is_json ? "null" : "nan");
  if (field.is_json && std::isinf(value)) return add(out, value < 0 ? "-1e999" : "1e999");
  const double size = std::abs(value);
  const bool fixed = size == 0 || (size >= 1e-4 && size < large);
  char* const start = out.room(kLongestNumber);
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  out.grow(std::to_chars(start, start + kLongestNumber, value, format).ptr - start);
  if (fixed && value == T(int64_t(value))) add(out, ".0");
}

}  // namespace

Buffer<char> write_rows(const std::vector<Field>& fields, const std::string& ending, int64_t rows) {
  Buffer<char> out;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Field& field : fields) {
      if (field.type == Field::kFloat64) {
        add_number(out, field, value_at<double>(field, row), 1e16);
      } else if (field.type == Field::kFloat32) {
        add_number(out, field, value_at<float>(field, row), 1e6);
      } else if (field.type == Field::kInt64) {
        add(out, field.prefix);
        char* const start = out.room(kLongestNumber);
        const int64_t value = value_at<int64_t>(field, row);
        out.grow(std::to_chars(start, start + kLongestNumber, value).ptr - start);
      } else if (const std::string& text = field.texts.at(value_at<int64_t>(field, row));
                 !field.optional || !text.empty()) {
        add(out, field.prefix);
        add(out, text);
      }
    }
    add(out, ending);
  }
  return out;
}

}  // namespace detpost::cpu::text
