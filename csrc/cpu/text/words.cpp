// Text without a header, split at white space.
#include <charconv>
#include <cmath>

#include "cpu/text/table.h"

namespace detpost::cpu::text {

Words read_words(std::string_view text) {
  const auto is_blank = [](unsigned char c) { return c <= ' '; };
  const char *const begin = text.data(), *const end = begin + text.size();
  Words words;
  for (const char* at = begin; (at = std::find_if_not(at, end, is_blank)) < end;) {
    const char* const start = at;
    double number = NAN;  // and so it stays if it is out of range
    const char* const parsed = std::from_chars(start, end, number).ptr;
    at = std::find_if(parsed, end, is_blank);
    words.spans.append({start - begin, at - begin});
    words.numbers.append(at == parsed ? number : NAN);
  }
  return words;
}

}  // namespace detpost::cpu::text
