#include "cpu/detect/rank.h"

namespace detpost::cpu {
namespace {

uint32_t score_bits(Key key) { return uint32_t(key >> 32); }

// The scores of some keys, as distances from the best of them.
struct Spread {
  uint32_t best = ~0u;
  int bits = 0;

  Spread(const Key* keys, size_t count) {
    uint32_t worst = 0;
    for (size_t i = 0; i < count; ++i) {
      best = std::min(best, score_bits(keys[i]));
      worst = std::max(worst, score_bits(keys[i]));
    }
    if (worst > best) bits = 32 - __builtin_clz(worst - best);
  }

  uint32_t of(Key key) const { return score_bits(key) - best; }
};

void insertion_sort(Key* keys, size_t count) {
  for (size_t i = 1; i < count; ++i) {
    const Key key = keys[i];
    size_t at = i;
    for (; at > 0 && score_bits(key) < score_bits(keys[at - 1]); --at) keys[at] = keys[at - 1];
    keys[at] = key;
  }
}

// Stable, by score alone, lowest digit first. Returns whichever array holds the result.
template <int kPasses>
Key* radix_sort(Key* keys, Key* spare, size_t count, const Spread& spread) {
  const int width = (spread.bits + kPasses - 1) / kPasses;
  const uint32_t mask = (1u << width) - 1;
  uint32_t starts[kPasses][2048];
  for (auto& pass : starts) std::fill_n(pass, mask + 1, 0);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t distance = spread.of(keys[i]);
    for (int pass = 0; pass < kPasses; ++pass) ++starts[pass][distance >> pass * width & mask];
  }
  uint32_t totals[kPasses] = {};
  for (uint32_t digit = 0; digit <= mask; ++digit) {
    for (int pass = 0; pass < kPasses; ++pass) {
      const uint32_t size = starts[pass][digit];
      starts[pass][digit] = totals[pass];
      totals[pass] += size;
    }
  }
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t i = 0; i < count; ++i) {
      spare[starts[pass][spread.of(keys[i]) >> pass * width & mask]++] = keys[i];
    }
    std::swap(keys, spare);
  }
  return keys;
}

const Key* sort(Key* keys, Key* spare, size_t count) {
  if (count <= 32) {
    insertion_sort(keys, count);
    return keys;
  }
  const Spread spread(keys, count);
  if (spread.bits == 0) return keys;
  const int widest = count < 1024 ? 8 : 11;  // a digit's table should not outweigh the keys
  if (spread.bits <= 2 * widest) return radix_sort<2>(keys, spare, count, spread);
  if (spread.bits <= 3 * widest) return radix_sort<3>(keys, spare, count, spread);
  return radix_sort<4>(keys, spare, count, spread);
}

}  // namespace

const Buffer<Key>& Ranking::keep_best(size_t count) {
  if (count < waiting_.size()) {
    const Run best = next(count);
    if (best.keys != restart().data()) std::copy_n(best.keys, count, waiting_.data());
    waiting_.grow(count);
  }
  return waiting_;
}

Ranking::Run Ranking::next(size_t wanted) {
  Key* keys = waiting_.data();
  const size_t count = waiting_.size();
  waiting_.clear();
  if (count / 2 <= std::max<size_t>(wanted, 128)) {
    return {sort(keys, spare_.room(count), count), count};
  }

  // Split off the best few by a histogram of the leading bits.
  constexpr int kBits = 10;
  const Spread spread(keys, count);
  const int shift = std::max(0, spread.bits - kBits);
  uint32_t sizes[1 << kBits] = {};
  for (size_t i = 0; i < count; ++i) ++sizes[spread.of(keys[i]) >> shift];
  size_t taken = 0;
  uint32_t bins = 0;
  while (taken < wanted) taken += sizes[bins++];

  Key* run = run_.room(taken + 1);
  for (size_t i = 0, early = 0; i < count; ++i) {
    const Key key = keys[i];
    run[early] = keys[i - early] = key;  // both, so that nothing depends on a branch
    early += spread.of(key) >> shift < bins;
  }
  waiting_.grow(count - taken);
  return {sort(run, spare_.room(taken), taken), taken};
}

}  // namespace detpost::cpu
