// Greedy suppression of candidates that are all decoded at once: each kept box marks its
// neighbours, a vector at a time, and a box that was marked then costs next to nothing.
#pragma once

#include <vector>

#include "cpu/detect/candidate_grid.h"
#include "cpu/detect/rank.h"

DETPOST_TARGET_BEGIN

template <class G>
class GridNms {
 public:
  // Whether it is worth trying on so many candidates.
  static bool suits(const Head& head, const Rule& rule, int64_t count) {
    return rule.suppress && rule.eta == 1 && !rule.threshold_count &&
           head.spec.measure == Measure::kIou && rule.iou_threshold >= Tuning::kLowestThreshold &&
           count >= Tuning::kFewest && rule.cap >= count / 2;
  }

  // Appends the kept keys in rank order. Those given need be in order only where scores are equal.
  // Returns false, and appends nothing, if the boxes turn out not to suit it.
  bool suppress(const Head& head, const Rule& rule, int64_t image, const Buffer<Key>& keys,
                Buffer<Key>& kept) {
    const uint32_t count = uint32_t(keys.size());
    if (!grid_.decode_all(head, rule, image, keys.data(), count)) return false;
    suppressed_.restart(count);
    grid_.lay_out(head, rule, slots_.room(count), suppressed_);
    const Key* ranked = rank_slots(keys);
    if (!resolve(head.spec, rule, ranked, count)) return false;

    Key* out = kept.room(count);
    int64_t standing = 0;
    for (uint32_t i = 0; i < count; ++i) {
      out[standing] = ranked[i];
      standing += !suppressed_.has(position_of(ranked[i]));
    }
    standing = std::min(standing, rule.cap);
    for (int64_t i = 0; i < standing; ++i)
      out[i] = with_position(out[i], positions_[position_of(out[i])]);
    kept.grow(standing);
    return true;
  }

 private:
  // From the benchmark's nms and scaling rows.
  struct Tuning {
    static constexpr int64_t kFewest = 128;
    static constexpr double kLowestThreshold = 0.2;  // windows grow with 1 / threshold squared
    static constexpr int64_t kStepsPerBox = 32;  // on average; beyond, sequential NMS is quicker
    static constexpr uint32_t kBand = 1 << 16;   // slots that stay in the cache
  };

  // The keys in rank order, with slots in place of positions.
  const Key* rank_slots(const Buffer<Key>& keys) {
    const size_t count = keys.size();
    Buffer<Key>& unranked = ranking_.restart();
    Key* changed = unranked.room(count);
    uint32_t* positions = positions_.room(count);
    for (size_t i = 0; i < count; ++i) {
      positions[slots_[i]] = position_of(keys[i]);
      changed[i] = with_position(keys[i], slots_[i]);
    }
    unranked.grow(count);
    return ranking_.next(count).keys;
  }

  // Going through very many boxes in rank order would jump about in memory. So each band of slots
  // goes first alone, and defers a box that reaches beyond it or that a deferred box suppresses.
  bool resolve(const BoxSpec& spec, const Rule& rule, const Key* ranked, uint32_t count) {
    constexpr uint32_t kBand = Tuning::kBand;
    steps_left_ = Tuning::kStepsPerBox * count / 8;
    uint32_t* slots = slots_.data();
    if (count <= kBand) {
      std::transform(ranked, ranked + count, slots, position_of);
      return take_turns<false>(spec, rule, slots, count, {});
    }
    deferred_.restart(count);
    std::vector<uint32_t> filled(divide_up(count, kBand));
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t slot = position_of(ranked[i]);
      slots[slot / kBand * kBand + filled[slot / kBand]++] = slot;
    }
    for (uint32_t first = 0; first < count; first += kBand) {
      const uint32_t size = std::min(kBand, count - first);
      if (!take_turns<true>(spec, rule, slots + first, size, {first, first + size})) return false;
    }
    uint32_t open = 0;
    for (uint32_t i = 0; i < count; ++i) {
      slots[open] = position_of(ranked[i]);
      open += deferred_.has(slots[open]);
    }
    return take_turns<false>(spec, rule, slots, open, {});
  }

  // Each of these slots that still stands at its turn marks the boxes that it suppresses. False
  // if that takes too many steps.
  template <bool kInBand>
  bool take_turns(const BoxSpec& spec, const Rule& rule, const uint32_t* slots, uint32_t count,
                  Strips::Slots band) {
    constexpr uint32_t kBatch = 64;
    for (uint32_t first = 0; first < count; first += kBatch) {
      // Picked without a branch, which could not be predicted.
      uint32_t standing[kBatch], size = 0;
      for (uint32_t i = first; i < std::min(count, first + kBatch); ++i) {
        standing[size] = slots[i];
        size += !suppressed_.has(slots[i]);
      }
      Strips::Window windows[kBatch];
      for (uint32_t n = 0; n < size; ++n) windows[n] = grid_.window_of(standing[n]);
      steps_left_ += Tuning::kStepsPerBox * kBatch;

      for (uint32_t n = 0; n < size; ++n) {
        const uint32_t slot = standing[n];
        if (suppressed_.has(slot)) continue;
        const bool defers = kInBand && (deferred_.has(slot) | !grid_.lies_within(windows[n], band));
        SlotSet& marks = defers ? deferred_ : suppressed_;
        steps_left_ -= grid_.mark_suppressed(spec, rule, slot, windows[n], suppressed_, marks);
        if (steps_left_ < 0) return false;
        suppressed_.remove(slot);
        if (defers) deferred_.add(slot);
      }
    }
    return true;
  }

  CandidateGrid<G> grid_;
  Ranking ranking_;
  Buffer<uint32_t> slots_;      // of the keys as given; then in the order of their turns
  Buffer<uint32_t> positions_;  // by slot
  SlotSet suppressed_, deferred_;
  int64_t steps_left_;
};

DETPOST_TARGET_END
