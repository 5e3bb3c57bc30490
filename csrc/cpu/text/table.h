// Records of JSON or CSV text as columns. Numbers are converted here; for all else a cell only
// says where its text is, so that Python decodes just the distinct values that it needs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/portable.h"
#include "cpu/buffer.h"

namespace detpost::cpu::text {

// As in detpost/backend/text.py. From kDecimal on, a cell has a span.
enum Kind : uint8_t {
  kMissing,   // or empty text
  kInteger,   // the value is the number
  kFloat,     // the value is the bits of a double
  kDecimal,   // likewise, in CSV, where 1.50 may also be a name
  kIntegers,  // a flat JSON list; the value is its length, and its numbers are in `items`
  kFloats,    // likewise, if not all are integers
  kText,      // anything else. It is not checked beyond its quotes and brackets
};

struct Span {
  int64_t start, end;  // bytes of the whole text
};

template <class T>
void append(Buffer<T>& buffer, const Buffer<T>& more) {
  std::copy_n(more.data(), more.size(), buffer.room(more.size()));
  buffer.grow(more.size());
}

// Adds zeros up to a size.
template <class T>
void pad(Buffer<T>& buffer, size_t size) {
  if (size <= buffer.size()) return;
  const size_t count = size - buffer.size();
  std::fill_n(buffer.room(count), count, T{});
  buffer.grow(count);
}

struct Column {
  std::string name;  // as in the text, with its escapes
  Buffer<Kind> kinds;
  Buffer<int64_t> values;
  Buffer<Span> spans;  // one for each row, or none if no cell has one
  Buffer<double> items;

  void add(size_t row, Kind kind, int64_t value, Span span = {}) {
    pad(kinds, row);
    pad(values, row);
    kinds.append(kind);
    values.append(value);
    if (kind >= kDecimal) {
      pad(spans, row);
      spans.append(span);
    }
  }

  void fill(size_t rows) {
    pad(kinds, rows);
    pad(values, rows);
    if (spans.size()) pad(spans, rows);
  }
};

struct Table {
  std::vector<Column> columns;
  Buffer<Span> records;
  Buffer<int64_t> widths;  // CSV: the cells of each record, up to the last that is not empty
  Buffer<Span> members;    // a JSON data set: the key and the value of each member
  std::string problem;     // why the reading stopped, at the last of the records if there is one
};

// The sparsest file would otherwise take its records times its fields in memory.
struct Limits {
  size_t columns, cells;
};

enum class Layout {
  kList,     // [{...}, {...}]
  kLines,    // {...} {...}
  kDataSet,  // {"KEY": [{...}, {...}], ...}
};

Table read_json(std::string_view text, Layout layout, std::string_view key, Limits limits,
                int threads);

// The rows from `start` on, split as Python's csv module does with skipinitialspace. Empty rows
// are left out, and so are cells past the first `width`.
Table read_csv(std::string_view text, size_t start, char separator, size_t width);

struct Words {
  Buffer<Span> spans;
  Buffer<double> numbers;  // NaN for a word that is no plain number
};

// Spaces and control characters part the words.
Words read_words(std::string_view text);

// Numbers the distinct cells of a column in their order of appearance. Returns their first rows.
std::vector<int64_t> number_cells(std::string_view text, const Kind* kinds, const int64_t* values,
                                  const Span* spans, int64_t rows, int64_t* numbers);

}  // namespace detpost::cpu::text
