// CSV rows to columns.
#include <charconv>

#include "cpu/text/table.h"

namespace detpost::cpu::text {
namespace {

constexpr size_t kMostDigits = 15;  // More, or a 0 in front, make a code rather than a quantity.

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

// The kind and the value of a cell that is not empty.
std::pair<Kind, int64_t> typed(std::string_view cell) {
  if (cell.size() > 2 && cell.front() == '"' && cell.back() == '"') {
    cell = cell.substr(1, cell.size() - 2);
  }
  const char *first = cell.data(), *last = first + cell.size();
  const char* digits = first + (*first == '-');
  if (digits == last || !(is_digit(*digits) || *digits == '.') ||
      (*digits == '0' && digits + 1 < last && is_digit(digits[1]))) {
    return {kText, 0};
  }
  if (std::all_of(digits, last, is_digit)) {
    int64_t whole = 0;
    if (size_t(last - digits) > kMostDigits || cell == "-0") return {kText, 0};
    std::from_chars(first, last, whole);
    return {kInteger, whole};
  }
  double number = 0;
  const auto [end, error] = std::from_chars(first, last, number);
  if (end != last || error != std::errc()) return {kText, 0};
  return {kDecimal, bit_cast<int64_t>(number)};
}

// Where the quote that opens at `at` ends, or npos.
size_t after_quote(std::string_view text, size_t at) {
  do {
    at = text.find('"', at + 1);
    if (at == text.npos) return at;
  } while (++at < text.size() && text[at] == '"');
  return at;
}

}  // namespace

Table read_csv(std::string_view text, size_t at, char separator, size_t width) {
  Table table;
  table.columns.resize(width);
  for (; at < text.size(); ++at) {
    const size_t row = table.records.size(), row_start = at;
    size_t filled = 0;
    for (size_t place = 0;; ++place, ++at) {
      while (at < text.size() && text[at] == ' ') ++at;
      const size_t start = at;
      if (at < text.size() && text[at] == '"' && (at = after_quote(text, at)) == text.npos) {
        table.records.append({int64_t(row_start), int64_t(text.size())});
        table.problem = "opens a quote that is never closed";
        return table;
      }
      while (at < text.size() && text[at] != separator && text[at] != '\n') ++at;
      size_t end = at;
      // An apostrophe in front keeps the blanks.
      while (end > start && text[start] != '\'' && is_blank(text[end - 1])) --end;
      const std::string_view cell = text.substr(start, end - start);
      if (!cell.empty() && cell != "\"\"") {
        filled = place + 1;
        if (place < width) {
          const auto [kind, value] = typed(cell);
          table.columns[place].add(row, kind, value, {int64_t(start), int64_t(end)});
        }
      }
      if (at == text.size() || text[at] == '\n') break;
    }
    if (filled) {
      table.records.append({int64_t(row_start), int64_t(at)});
      table.widths.append(filled);
    }
  }
  for (Column& column : table.columns) column.fill(table.records.size());
  return table;
}

}  // namespace detpost::cpu::text
