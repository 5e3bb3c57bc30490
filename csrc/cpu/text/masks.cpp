#include "cpu/text/masks.h"

#include <simdjson.h>

#include <cmath>

#include "cpu/threads.h"

namespace detpost::cpu::text {
namespace {

namespace json = simdjson::ondemand;

constexpr int64_t kMostPixels = UINT32_MAX;  // One run may cover the frame.
constexpr double kLargestCoordinate = 1e8;
constexpr double kNanosecondsPerMask = 1500;
constexpr size_t kCharactersAtOnce = 1 << 20;  // for each thread

// COCO's string has five bits of a number in each character, lowest first. From the fourth run on,
// the number is the difference to the run before last.
constexpr int kFirstCharacter = '0', kBits = 5, kMore = 0x20, kSign = 0x10, kValue = 0x1f;
constexpr size_t kFirstDifference = 3;
constexpr int kMostCharacters = 7;

// COCO's tools round a polygon's corners to fifths of a pixel, and draw its edges on that grid.
// A pixel column's centre lies between the fine columns 2 and 3 of its five.
constexpr int64_t kFine = 5, kCentre = 2;

struct Problem {
  std::string text;
};

struct Point {
  int64_t x, y;
};

int64_t divide_up(int64_t fine) { return fine > 0 ? (fine + kFine - 1) / kFine : 0; }

class MaskReader {
 public:
  Buffer<uint32_t> runs;

  explicit MaskReader(size_t most_runs) : budget_(most_runs) {}

  MaskSummary read(std::string_view text, Frame& frame) {
    first_ = runs.size();
    if (text.empty() || text == "null") return {};
    char* const copy = copy_.room(text.size() + simdjson::SIMDJSON_PADDING);
    std::fill_n(copy + text.copy(copy, text.size()), simdjson::SIMDJSON_PADDING, ' ');
    json::document document =
        parser_.iterate(copy, text.size(), text.size() + simdjson::SIMDJSON_PADDING);
    if (text[0] == '[') {
      read_polygons(document.get_array(), frame);
    } else {
      read_run_lengths(document.get_object(), frame);
    }
    return summary(frame);
  }

 private:
  void read_run_lengths(json::object object, Frame& frame) {
    int64_t sides[2] = {}, count = 0;
    for (json::field field : object) {
      const std::string_view key = field.escaped_key();
      if (key == "size") {
        for (json::value side : field.value().get_array()) sides[count++ % 2] = whole(side);
      } else if (key == "counts" && field.value().type() == json::json_type::string) {
        decode(field.value().get_string());
      } else if (key == "counts") {
        for (json::value run : field.value().get_array()) runs.append(whole(run));
      }
    }
    if (count != 2 || runs.size() == first_) throw Problem{"needs size and counts"};
    if (frame.height && (frame.height != sides[0] || frame.width != sides[1])) {
      throw Problem{"has the size " + size_text({sides[0], sides[1]}) + ", but its image has " +
                    size_text(frame)};
    }
    frame = {sides[0], sides[1]};
    check(frame);
  }

  void decode(std::string_view text) {
    if (runs.size() != first_) throw Problem{"has counts twice"};
    uint32_t* const out = runs.room(text.size());
    size_t count = 0;
    int64_t before_last = 0, last = 0;
    uint64_t beyond = 0;  // gets high bits from a run that is out of range
    for (const char *at = text.data(), *const end = at + text.size(); at < end;) {
      uint64_t bits = uint8_t(*at++ - kFirstCharacter);
      int unused = 64 - kBits;
      if (bits >= kMore) {
        uint64_t code = bits;
        for (bits &= kValue; code >= kMore; unused -= kBits) {
          if (at == end || code >= 2 * kMore || unused == 64 - kBits * kMostCharacters) {
            throw Problem{"has counts that are not COCO's run lengths"};
          }
          code = uint8_t(*at++ - kFirstCharacter);
          bits |= (code & kValue) << (64 - unused);
        }
      }
      // The highest bit that was read is the sign.
      const int64_t run =
          (int64_t(bits << unused) >> unused) + (count >= kFirstDifference ? before_last : 0);
      beyond |= uint64_t(run);
      out[count++] = uint32_t(run);
      before_last = std::exchange(last, int64_t(uint32_t(run)));
    }
    if (beyond > kMostPixels) throw Problem{"has counts that are not COCO's run lengths"};
    runs.grow(count);
  }

  // A flat list of numbers counts as one polygon.
  void read_polygons(json::array list, const Frame& frame) {
    spans_.clear(), numbers_.clear();
    bool is_empty = true;
    for (json::value item : list) {
      is_empty = false;
      if (item.type() != json::json_type::array) {
        numbers_.push_back(item.get_double());
        continue;
      }
      add_polygon(frame);
      for (json::value number : item.get_array()) numbers_.push_back(number.get_double());
      add_polygon(frame);
    }
    add_polygon(frame);
    if (is_empty) return;
    check(frame);
    const auto is_before = [](Span a, Span b) { return a.start < b.start; };
    if (!std::is_sorted(spans_.begin(), spans_.end(), is_before)) {
      std::stable_sort(spans_.begin(), spans_.end(), is_before);
    }
    int64_t done = 0;
    for (size_t i = 0; i < spans_.size();) {
      Span span = spans_[i];
      while (++i < spans_.size() && spans_[i].start <= span.end) {
        span.end = std::max(span.end, spans_[i].end);
      }
      runs.append(span.start - done), runs.append(span.end - span.start);
      done = span.end;
    }
    if (done < frame.height * frame.width) runs.append(frame.height * frame.width - done);
  }

  // Takes `numbers_`, and adds the pixels inside to `spans_`.
  void add_polygon(const Frame& frame) {
    if (numbers_.empty()) return;
    check(frame);
    if (numbers_.size() % 2) throw Problem{"has a polygon with an odd count of numbers"};
    const auto corner = [&](size_t i) { return Point{fine(numbers_[i]), fine(numbers_[i + 1])}; };
    const auto columns_of = [&](Point a, Point b) {
      const auto column = [&](int64_t x) { return std::min(frame.width, divide_up(x - kCentre)); };
      return Span{column(std::min(a.x, b.x)), column(std::max(a.x, b.x))};
    };
    corners_.clear();
    for (size_t i = 0; i <= numbers_.size(); i += 2)
      corners_.push_back(corner(i % numbers_.size()));
    numbers_.clear();

    // Each column gets room for its crossings, so that only those need sorting.
    const auto [left, right] = std::minmax_element(corners_.begin(), corners_.end(),
                                                   [](Point a, Point b) { return a.x < b.x; });
    const Span all = columns_of(*left, *right);
    size_t total = 0;
    for (size_t i = 1; i < corners_.size(); ++i) {
      const Span columns = columns_of(corners_[i - 1], corners_[i]);
      total += columns.end - columns.start;
    }
    if (total > budget_) throw Problem{"has outlines that are too long to fill"};
    budget_ -= total;
    places_.assign(all.end - all.start + 1, 0);
    for (size_t i = 1; i < corners_.size(); ++i) {
      const Span columns = columns_of(corners_[i - 1], corners_[i]);
      ++places_[columns.start - all.start], --places_[columns.end - all.start];
    }
    int64_t edges = 0, room = 0;
    for (int64_t& place : places_) {
      edges += place;
      place = std::exchange(room, room + edges);
    }
    crossings_.resize(total);
    for (size_t i = 1; i < corners_.size(); ++i) {
      const Span columns = columns_of(corners_[i - 1], corners_[i]);
      add_edge(corners_[i - 1], corners_[i], columns, &places_[columns.start - all.start]);
    }

    int64_t* at = crossings_.data();
    for (int64_t column = all.start; column < all.end; ++column) {
      int64_t* const end = crossings_.data() + places_[column - all.start];
      if (end - at > 2 || at[0] > at[1]) std::sort(at, end);
      for (const int64_t top = column * frame.height; at < end; at += 2) {
        const int64_t start = std::min(at[0], frame.height), stop = std::min(at[1], frame.height);
        if (start < stop) spans_.push_back({top + start, top + stop});
      }
    }
  }

  // Notes the row at which the edge crosses the centre of each of its columns.
  void add_edge(Point a, Point b, Span columns, int64_t* places) {
    if (columns.start == columns.end) return;
    const bool is_flat = std::abs(b.x - a.x) >= std::abs(b.y - a.y);
    if (is_flat ? a.x > b.x : a.y > b.y) std::swap(a, b);
    const double dx = b.x - a.x, dy = b.y - a.y, slope = is_flat ? dy / dx : dx / dy;
    const auto along = [&](int64_t from, int64_t step) {
      return int64_t(from + slope * step + .5);
    };
    for (int64_t column = columns.start; column < columns.end; ++column) {
      const int64_t x = kFine * column + kCentre;
      int64_t y;
      if (is_flat) {
        y = std::min(along(a.y, x - a.x), along(a.y, x + 1 - a.x));
      } else {  // The last step before the crossing. Rounding may put it beside the estimate.
        const auto has_crossed = [&](int64_t step) { return (along(a.x, step) > x) == (dx > 0); };
        int64_t step = int64_t((x + .5 - a.x) / slope);
        while (has_crossed(step)) --step;
        while (!has_crossed(step + 1)) ++step;
        y = a.y + step;
      }
      crossings_[(*places++)++] = divide_up(y - kCentre);
    }
  }

  MaskSummary summary(const Frame& frame) const {
    MaskSummary mask{int64_t(runs.size() - first_), 0, 0, 0, 0, 0};
    if (!mask.runs) return {};
    const int64_t pixels = frame.height * frame.width;
    const int64_t height = frame.height;
    const uint32_t* const own = runs.data() + first_;
    int64_t at = 0, column_start = 0, first = -1, end = 0, y1 = height, y2 = 0, area = 0;
    for (int64_t i = 0; i + 1 < mask.runs; i += 2) {
      const int64_t start = at + own[i], run = own[i + 1];
      at = start + run;
      if (!run) continue;
      // Most runs lie in the column after the last, which spares the division.
      int64_t top = start - column_start - height;
      if (uint64_t(top) >= uint64_t(height)) top = start % height;
      column_start = start - top;
      const bool wraps = top + run > height;
      first = first < 0 ? start : first, end = at, area += run;
      y1 = std::min(y1, wraps ? 0 : top), y2 = std::max(y2, wraps ? height : top + run);
    }
    if (mask.runs % 2) at += own[mask.runs - 1];
    if (area) mask = {mask.runs, area, first / height, y1, (end - 1) / height + 1, y2};
    if (at != pixels) throw Problem{"has counts that do not add up to " + size_text(frame)};
    return mask;
  }

  static void check(const Frame& frame) {
    if (frame.height <= 0 || frame.width <= 0) throw Problem{"needs the size of its image"};
    if (frame.height > kMostPixels / frame.width) throw Problem{"has too large an image"};
  }

  static int64_t fine(double coordinate) {
    if (!(std::abs(coordinate) <= kLargestCoordinate)) throw Problem{"has a corner too far away"};
    return int64_t(kFine * coordinate + .5);
  }

  static uint32_t whole(json::value& value) {
    const double number = value.get_double();
    if (!(number >= 0 && number <= kMostPixels) || number != uint32_t(number)) {
      throw Problem{"must have whole numbers in size and counts"};
    }
    return uint32_t(number);
  }

  static std::string size_text(const Frame& frame) {
    return std::to_string(frame.height) + " by " + std::to_string(frame.width);
  }

  size_t budget_, first_ = 0;
  json::parser parser_;
  Buffer<char> copy_;
  std::vector<double> numbers_;
  std::vector<Point> corners_;
  std::vector<int64_t> crossings_, places_;
  std::vector<Span> spans_;
};

// One thread's rows of a round.
struct alignas(64) Share {
  MaskReader reader;
  int64_t row = 0;
  std::string problem = {};
  size_t start = 0;  // of its runs among those of the round

  void read(std::string_view text, const Span* spans, int64_t first, int64_t end, Frame* frames,
            MaskSummary* summaries) {
    reader.runs.clear();
    try {
      for (row = first; row < end; ++row) {
        const Span span = spans[row];
        summaries[row] = reader.read(text.substr(span.start, span.end - span.start), frames[row]);
      }
    } catch (const Problem& error) {
      problem = error.text;
    } catch (const simdjson::simdjson_error& error) {
      if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
      problem = "is neither polygons nor run lengths";
    }
  }
};

}  // namespace

Masks read_masks(std::string_view text, const Span* spans, int64_t rows, Frame* frames,
                 MaskSummary* summaries, size_t most_runs, int threads) {
  // A string has at most a run for each character. Room that stays unused takes no memory.
  size_t characters = 0;
  for (int64_t row = 0; row < rows; ++row) characters += spans[row].end - spans[row].start;
  Masks masks;
  masks.runs.room(characters);

  // In each round the threads fill buffers of their own, which are then joined. With several rounds
  // those stay small, and are used again.
  const int count = threads_for(threads, rows, kNanosecondsPerMask * rows);
  const int64_t rounds = 1 + characters / (count * kCharactersAtOnce);
  std::vector<Share> shares;
  shares.reserve(count);
  for (int i = 0; i < count; ++i) shares.push_back({MaskReader(most_runs)});
  for (int64_t round = 0; round < rounds; ++round) {
    const auto row_of = [&](int64_t i) { return rows * (round * count + i) / (rounds * count); };
    parallel_for(count, count, [&](int64_t i, int) {
      shares[i].read(text, spans, row_of(i), row_of(i + 1), frames, summaries);
    });
    size_t added = 0;
    for (Share& share : shares) {
      if (!share.problem.empty()) {
        masks.row = share.row, masks.problem = share.problem;
        return masks;
      }
      share.start = std::exchange(added, added + share.reader.runs.size());
    }
    uint32_t* const out = masks.runs.room(added);
    parallel_for(count, count, [&](int64_t i, int) {
      const Buffer<uint32_t>& runs = shares[i].reader.runs;
      std::copy_n(runs.data(), runs.size(), out + shares[i].start);
    });
    masks.runs.grow(added);
  }
  return masks;
}

Buffer<char> write_masks(const uint32_t* runs, const int64_t* offsets, const Frame* frames,
                         int64_t rows) {
  Buffer<char> out;
  const auto add = [&](const std::string& text) {
    out.grow(text.copy(out.room(text.size()), text.size()));
  };
  for (int64_t row = 0; row < rows; ++row, add("\n")) {
    if (offsets[row] == offsets[row + 1]) continue;
    add("{\"size\": [" + std::to_string(frames[row].height) + ", " +
        std::to_string(frames[row].width) + "], \"counts\": \"");
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at) {
      int64_t rest =
          int64_t(runs[at]) - (size_t(at - offsets[row]) >= kFirstDifference ? runs[at - 2] : 0);
      for (bool more = true; more;) {
        const int code = rest & kValue;
        rest >>= kBits;
        more = rest != (code & kSign ? -1 : 0);
        const char character = kFirstCharacter + code + (more ? kMore : 0);
        if (character == '\\') out.append(character);
        out.append(character);
      }
    }
    add("\"}");
  }
  return out;
}

}  // namespace detpost::cpu::text
