// JSON records to columns, with simdjson.
#include <simdjson.h>

#include <optional>
#include <unordered_map>

#include "cpu/text/table.h"
#include "cpu/threads.h"

namespace detpost::cpu::text {
namespace {

namespace json = simdjson::ondemand;

constexpr size_t kPieceBytes = 128 << 10;  // With its index, a piece stays in the L2 cache.
constexpr double kNanosecondsPerByte = 3;
constexpr int64_t kLargestExact = int64_t(1) << 53;
constexpr size_t npos = std::string_view::npos;

struct Problem {
  std::string text;
};

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

class Reader {
 public:
  Table table;

  Reader(std::string_view text, std::string_view key, Limits limits)
      : text_(text), key_(key), limits_(limits) {}

  // `piece` is whole records of the text; in a list, with the commas between them.
  void read(std::string_view piece, Layout layout) {
    if (layout == Layout::kLines) return read_lines(piece);
    const bool is_list = layout == Layout::kList;
    json::document document =
        parser_.iterate(is_list ? padded("[", piece, "]") : padded("", piece, ""));
    if (is_list) {
      read_list(document, document.get_array());
    } else {
      read_data_set(document);
    }
    if (!document.at_end()) throw Problem{"more follows the end of the JSON"};
  }

  // Makes room for `factor` times what has been read, since growing copies.
  void expect(double factor) {
    const auto reserve = [&](auto& buffer) { buffer.room(size_t(factor * buffer.size())); };
    reserve(table.records);
    for (Column& column : table.columns) {
      reserve(column.kinds), reserve(column.values), reserve(column.spans), reserve(column.items);
    }
  }

  // Takes over the records that follow ours.
  void join(const Table& next) {
    const size_t rows = table.records.size();
    append(table.records, next.records);
    for (const Column& more : next.columns) {
      Column& column = table.columns[column_of(more.name)];
      column.fill(rows);
      if (more.spans.size()) pad(column.spans, rows);
      append(column.kinds, more.kinds), append(column.values, more.values);
      append(column.spans, more.spans), append(column.items, more.items);
    }
    check_size();
  }

 private:
  simdjson::padded_string_view padded(std::string_view before, std::string_view piece,
                                      std::string_view after) {
    const size_t size = before.size() + piece.size() + after.size();
    char* const start = copy_.room(size + simdjson::SIMDJSON_PADDING);
    char* end = start;
    for (std::string_view part : {before, piece, after}) end += part.copy(end, npos);
    std::fill_n(end, simdjson::SIMDJSON_PADDING, ' ');
    piece_in_copy_ = start + before.size();
    piece_in_text_ = piece.data() - text_.data();
    return simdjson::padded_string_view(start, size, size + simdjson::SIMDJSON_PADDING);
  }

  Span span_of(std::string_view copied) const {
    copied = trimmed(copied);
    const int64_t start = copied.data() - piece_in_copy_ + piece_in_text_;
    return {start, start + int64_t(copied.size())};
  }

  void read_lines(std::string_view piece) {
    // A stream ends in silence at a record that is cut short. Then it misses this last one too.
    const simdjson::padded_string_view lines = padded("", piece, "\n{}");
    json::document_stream stream = parser_.iterate_many(lines.data(), lines.size(), lines.size());
    for (auto at = stream.begin(); at != stream.end(); ++at) {
      json::document_reference document = *at;
      const char* start = document.current_location();
      if (start > lines.data() + piece.size()) return;
      read_record(document, start, document);
    }
    throw Problem{"the last record is cut short"};
  }

  void read_list(json::document& document, json::array list) {
    for (json::value record : list) read_record(document, record.raw_json_token().data(), record);
  }

  void read_data_set(json::document& document) {
    bool has_records = false;
    for (json::field field : document.get_object()) {
      const std::string_view key = field.escaped_key();
      const char* start = field.value().raw_json_token().data();
      table.members.append(span_of({key.data() - 1, key.size() + 2}));
      if (key == key_ && *start == '[') {
        if (std::exchange(has_records, true)) throw Problem{"a second list of this name follows"};
        read_list(document, field.value().get_array());
        table.members.append({});
      } else {
        table.members.append(span_of(skip(field.value())));
      }
    }
  }

  template <class Document, class Value>
  void read_record(Document& document, const char* start, Value& record) {
    const size_t row = table.records.size();
    table.records.append(span_of({start, 1}));
    if (*start != '{') throw Problem{"a record must be an object"};
    size_t place = 0;  // As a rule, the fields come in the order of the columns.
    for (json::field field : record.get_object()) {
      const std::string_view key = field.escaped_key();
      if (place >= table.columns.size() || table.columns[place].name != key) place = column_of(key);
      Column& column = table.columns[place++];
      if (column.kinds.size() > row) {
        throw Problem{"it has the field \"" + column.name + "\" twice"};
      }
      read_value(field.value(), column, row);
    }
    const char* end = document.current_location();
    table.records[row] = span_of({start, size_t(end - start)});
    check_size();
  }

  void read_value(json::value& value, Column& column, size_t row) {
    const char first = value.raw_json_token()[0];
    if (first == '[') return read_numbers(value, column, row);
    json::number number;
    if (!get_number(value, number)) {
      const std::string_view text = trimmed(skip(value));
      column.add(row, text == "\"\"" ? kMissing : kText, 0, span_of(text));
    } else if (number.is_int64()) {
      column.add(row, kInteger, number.get_int64());
    } else {
      column.add(row, kFloat, bit_cast<int64_t>(number.get_double()));
    }
  }

  void read_numbers(json::value& value, Column& column, size_t row) {
    const char* start = value.raw_json_token().data();
    json::array list = value.get_array();
    Kind kind = kIntegers;
    numbers_.clear();
    for (json::value item : list) {
      json::number number;
      if (!get_number(item, number) ||
          (number.is_int64() &&
           (number.get_int64() > kLargestExact || number.get_int64() < -kLargestExact))) {
        return column.add(row, kText, 0, span_of(list.raw_json()));
      }
      if (number.is_double()) kind = kFloats;
      numbers_.append(number.as_double());
    }
    append(column.items, numbers_);
    const char* end = value.current_location();
    column.add(row, kind, numbers_.size(), span_of({start, size_t(end - start)}));
  }

  // False also for NaN, 1e999 and integers past 63 bits, which Python reads from their text.
  static bool get_number(json::value& value, json::number& number) {
    const char first = value.raw_json_token()[0];
    return (first == '-' || (first >= '0' && first <= '9')) && !value.get_number().get(number) &&
           !number.is_uint64();
  }

  static std::string_view skip(json::value& value) {
    const std::string_view token = value.raw_json_token();
    switch (token[0]) {
      case '[':
      case '{':
        return value.raw_json();
      case '"':
        value.get_raw_json_string().value();
        return token;
      case ']':
      case '}':
      case ',':
      case ':':
        throw Problem{"a value is missing"};
      default:
        return token;
    }
  }

  size_t column_of(std::string_view key) {
    const auto [entry, is_new] = places_.try_emplace(std::string(key), table.columns.size());
    if (is_new) {
      table.columns.emplace_back().name = key;
      check_size();
    }
    return entry->second;
  }

  void check_size() const {
    if (table.columns.size() > limits_.columns ||
        table.columns.size() * table.records.size() > limits_.cells) {
      throw Problem{"the records have too many different fields"};
    }
  }

  const std::string_view text_, key_;
  const Limits limits_;
  json::parser parser_;
  Buffer<char> copy_;
  Buffer<double> numbers_;
  const char* piece_in_copy_ = nullptr;
  int64_t piece_in_text_ = 0;
  std::unordered_map<std::string, size_t> places_;
};

// Cuts a run of records where one seems to begin: at the first key of the first, after a }.
// The guess may be wrong. But if every piece parses as whole records, so does the run.
std::vector<std::string_view> pieces_of(std::string_view run, Layout layout) {
  const std::string_view opening = run.substr(0, std::min<size_t>(run.find(':'), 64));
  std::vector<std::string_view> pieces;
  for (size_t at = kPieceBytes; !opening.empty() && (at = run.find(opening, at)) != npos; ++at) {
    std::string_view piece = trimmed(run.substr(0, at));
    if (layout == Layout::kList) {
      if (piece.back() != ',') continue;
      piece = trimmed(piece.substr(0, piece.size() - 1));
    }
    if (piece.empty() || piece.back() != '}') continue;
    pieces.push_back(piece);
    run.remove_prefix(at);
    at = kPieceBytes;
  }
  pieces.push_back(run);
  return pieces;
}

Table read_pieces(std::string_view text, const std::vector<std::string_view>& pieces, Layout layout,
                  std::string_view key, Limits limits, int threads) {
  const int count = threads_for(threads, pieces.size() / 8, kNanosecondsPerByte * text.size());
  std::vector<std::unique_ptr<Reader>> readers(count);
  for (auto& reader : readers) reader = std::make_unique<Reader>(text, key, limits);
  std::string problem;
  try {
    parallel_for(count, count, [&](int64_t share, int) {
      const size_t first = pieces.size() * share / count;
      const size_t end = pieces.size() * (share + 1) / count;
      for (size_t i = first; i < end; ++i) {
        readers[share]->read(pieces[i], layout);
        const double bytes = double(text.size()) / (share ? count : 1);  // The first joins all.
        if (i == first && i + 1 < end) readers[share]->expect(1.1 * bytes / pieces[i].size());
      }
    });
    for (int share = 1; share < count; ++share) {
      readers[0]->join(readers[share]->table);
      readers[share].reset();
    }
  } catch (const Problem& error) {
    problem = error.text;
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    problem = error.what();
  }
  Table table = std::move(readers[0]->table);
  table.problem = problem;
  if (problem.empty()) {
    for (Column& column : table.columns) column.fill(table.records.size());
  }
  return table;
}

// Reads a data set's list in pieces, and the rest with an empty list in its place. Where the list
// lies is a guess again: from the first such key to the first } before a ]. Both parts then parse
// only if it was right.
std::optional<Table> read_list_apart(std::string_view text, std::string_view key, Limits limits,
                                     int threads) {
  const size_t named = text.find('"' + std::string(key) + '"');
  const size_t open = text.find('[', named);
  size_t close = open;
  do {
    close = text.find('}', close);
    if (close != npos) close = text.find_first_not_of(" \n\t\r", close + 1);
  } while (close != npos && text[close] != ']');
  if (close == npos || close - open < kPieceBytes) return {};

  const std::string rest = std::string(text.substr(0, open + 1)).append(text.substr(close));
  Table around = read_pieces(rest, {trimmed(rest)}, Layout::kDataSet, key, limits, 1);
  const std::string_view between =
      text.substr(named + key.size() + 2, open - named - key.size() - 2);
  if (!around.problem.empty() || trimmed(between) != ":") return {};
  bool is_member = false;
  for (size_t i = 0; i < around.members.size(); ++i) {
    Span& span = around.members[i];
    is_member |= i % 2 == 0 && size_t(span.start) == named;
    if (size_t(span.start) > open) span.start += close - open - 1, span.end += close - open - 1;
  }
  if (!is_member) return {};
  const std::string_view run = trimmed(text.substr(open + 1, close - open - 1));
  Table table =
      read_pieces(text, pieces_of(run, Layout::kList), Layout::kList, key, limits, threads);
  if (!table.problem.empty()) return {};
  table.members = std::move(around.members);
  return table;
}

}  // namespace

Table read_json(std::string_view text, Layout layout, std::string_view key, Limits limits,
                int threads) {
  std::string_view run = trimmed(text);
  if (layout == Layout::kList) {
    if (run.size() < 2 || run.front() != '[' || run.back() != ']') {
      Table table;
      table.problem = "it is not a list";
      return table;
    }
    run = trimmed(run.substr(1, run.size() - 2));
  }
  if (layout == Layout::kDataSet) {
    if (auto table = read_list_apart(text, key, limits, threads)) return std::move(*table);
  } else {
    const std::vector<std::string_view> pieces = pieces_of(run, layout);
    Table table = read_pieces(text, pieces, layout, key, limits, threads);
    if (table.problem.empty() || pieces.size() == 1) return table;
  }
  return read_pieces(text, {run}, layout, key, limits, 1);
}

}  // namespace detpost::cpu::text
