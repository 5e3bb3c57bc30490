#include "cpu/text/table.h"

#include <unordered_map>

namespace detpost::cpu::text {

std::vector<int64_t> number_cells(std::string_view text, const Kind* kinds, const int64_t* values,
                                  const Span* spans, int64_t rows, int64_t* numbers) {
  std::unordered_map<std::string_view, int64_t> known[kText + 1];
  std::vector<int64_t> first_rows;
  std::string_view previous;
  for (int64_t row = 0; row < rows; ++row) {
    const std::string_view cell =
        kinds[row] >= kDecimal
            ? text.substr(spans[row].start, spans[row].end - spans[row].start)
            : std::string_view(reinterpret_cast<const char*>(values + row), sizeof *values);
    if (row && kinds[row] == kinds[row - 1] && cell == previous) {
      numbers[row] = numbers[row - 1];
      continue;
    }
    const auto [entry, is_new] = known[kinds[row]].try_emplace(cell, first_rows.size());
    if (is_new) first_rows.push_back(row);
    numbers[row] = entry->second;
    previous = cell;
  }
  return first_rows;
}

}  // namespace detpost::cpu::text
