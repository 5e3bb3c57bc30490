// All candidates of an image, decoded and laid out in slots, and the search for those that one of
// them suppresses.
#pragma once

#include <type_traits>

#include "common/detect/rule.h"
#include "cpu/detect/strips.h"

DETPOST_TARGET_BEGIN

// A bit for each slot, and a word for each vector of slots.
struct SlotSet : Buffer<uint16_t> {
  void restart(uint32_t slots) { std::fill_n(room(slots / kLanes + 1), slots / kLanes + 1, 0); }
  bool has(uint32_t slot) const { return (*this)[slot / kLanes] >> slot % kLanes & 1; }
  void add(uint32_t slot) { (*this)[slot / kLanes] |= 1 << slot % kLanes; }
  void remove(uint32_t slot) { (*this)[slot / kLanes] &= ~(1 << slot % kLanes); }
};

// For IoU, and for boxes that are symmetric about their centres: not for quads.
template <class G>
class CandidateGrid {
 public:
  // False if a label does not fit a lane, or a box is too extreme to reason about.
  bool decode_all(const Head& head, const Rule& rule, int64_t image, const Key* keys,
                  uint32_t count) {
    count_ = count, offset_ = head.spec.offset;
    const bool labels_fit = decode_shapes(head, rule.class_agnostic, image, keys);
    Hull* hulls = kIsHull ? nullptr : hulls_.room(count);
    int32_t extreme = 0;
    for (uint32_t i = 0; i < count; ++i) {
      const typename G::Real area = G::area(shapes_[i], offset_);
      extreme |= (area != 0) & !Upright<typename G::Real>::is_precise(area);
      if constexpr (!kIsHull) {
        const Hull hull = hulls[i] = area > 0 ? around(G::hull(shapes_[i])) : Hull{};
        const float farthest = greater(greater(-hull.x1, -hull.y1), greater(hull.x2, hull.y2));
        extreme |= !(farthest < kFar);
      }
    }
    return labels_fit && !extreme;
  }

  // Sets `slots[i]` for the i-th key, and adds the candidates that were dropped to `dropped`.
  void lay_out(const Head& head, const Rule& rule, uint32_t* slots, SlotSet& dropped) {
    // An IoU of t needs the share t / (1 + t) of the summed areas in common. It also needs one
    // centre within (1 / t - 1) / 2 sides of the other's hull, or for turned boxes inside it.
    const float share = kIsHull ? common_share(float(rule.iou_threshold)) * (1 - kRoundingMargin)
                                : rule.inner_inset(head.spec);
    share_ = share;
    const float reach = greater(1 / rule.safe_iou(head.spec) - 1, G::kColumns == 4 ? 0.f : 1.01f);
    const Hull* hulls;
    if constexpr (kIsHull) {
      hulls = shapes_.data();
    } else {
      hulls = hulls_.data();
    }
    strips_.lay_out(hulls, count_, offset_, reach / 2, slots);

    Block* blocks = blocks_.room(count_ / kLanes + 1);
    blocks[count_ / kLanes] = {};
    const Shape* shapes = shapes_.data();
    const int32_t* groups = groups_.data();
    Shape* placed = kIsHull ? nullptr : placed_.room(count_);
    const float offset = offset_;
    for (uint32_t i = 0, count = count_; i < count; ++i) {
      const uint32_t slot = slots[i], lane = slot % kLanes;
      const Hull hull = hulls[i];
      Block& block = blocks[slot / kLanes];
      block.shares[lane] = share * float(G::area(shapes[i], offset));
      block.x1[lane] = hull.x1, block.y1[lane] = hull.y1;
      block.x2[lane] = hull.x2, block.y2[lane] = hull.y2;
      block.groups[lane] = groups[i];
      if (groups[i] == kDropped) dropped.add(slot);
      if constexpr (!kIsHull) placed[slot] = shapes[i];
    }
  }

  Strips::Window window_of(uint32_t slot) const { return strips_.window_of(hull_in(slot)); }

  bool lies_within(const Strips::Window& window, Strips::Slots slots) const {
    return (strips_.slots_in(window, window.top).first >= slots.first) &
           (strips_.slots_in(window, window.bottom).end <= slots.end);
  }

  // Marks the boxes that the one in `slot` suppresses. It may pass over those in `resolved`, and
  // may mark itself. Returns a measure of the work that marked nothing.
  DETPOST_INLINE uint32_t mark_suppressed(const BoxSpec& spec, const Rule& rule, uint32_t slot,
                                          const Strips::Window& window, const SlotSet& resolved,
                                          SlotSet& marks) const {
    const Block* blocks = blocks_.data();
    const Probe probe(blocks[slot / kLanes], slot % kLanes, offset_);
    uint32_t steps = 0;
    for (int32_t strip = window.top; strip <= window.bottom; ++strip) {
      const Strips::Slots slots = strips_.slots_in(window, strip);
      const uint32_t first = slots.first / kLanes, end = (slots.end + kLanes - 1) / kLanes;
      steps += 1 + end - first;
      for (uint32_t at = first; at < end; ++at) {
        auto [uncertain, certain] = probe.meet(blocks[at]);
        if constexpr (!kIsHull) {
          uncertain &= ~(resolved[at] | marks[at] | uint32_t(at == slot / kLanes) << slot % kLanes);
        }
        while (uncertain) {
          const int lane = pop_lowest(uncertain);
          if constexpr (kIsSolid<G>) {
            if (most_shared(placed_[slot], placed_[at * kLanes + lane]) < share_) {
              ++steps;
              continue;
            }
          }
          const auto iou = overlap<G>(spec, shape_in(slot), shape_in(at * kLanes + lane));
          if (rule.suppresses(iou, decltype(iou)(spec.rounded(rule.iou_threshold)))) {
            certain |= 1 << lane;
          } else {
            steps += kStepsPerOverlap;
          }
        }
        marks[at] |= certain;
      }
    }
    return steps;
  }

 private:
  using Shape = typename G::Shape;
  using Hull = Upright<float>::Shape;
  static constexpr bool kIsHull = std::is_same_v<Shape, Hull>;
  static constexpr int32_t kDropped = -1;  // in place of a group
  static constexpr float kFar = 1e18f;     // hulls within this have finite areas
  static constexpr uint32_t kStepsPerOverlap = 4;

  struct Block {
    float x1[kLanes], y1[kLanes], x2[kLanes], y2[kLanes];
    float shares[kLanes];  // of the area
    int32_t groups[kLanes];
  };

  // One box in every lane.
  struct Probe {
    Floats x1, y1, x2, y2, share, offset;
    Ints group;

    Probe(const Block& block, uint32_t lane, float pixel_offset)
        : x1(splat(block.x1[lane])),
          y1(splat(block.y1[lane])),
          x2(splat(block.x2[lane])),
          y2(splat(block.y2[lane])),
          share(splat(block.shares[lane])),
          offset(splat(pixel_offset)),
          group(splat(block.groups[lane])) {}

    // The lanes that need the exact test, and those that it suppresses without doubt.
    std::pair<uint32_t, uint32_t> meet(const Block& block) const {
      const Floats width = lower(x2, load<Floats>(block.x2)) - higher(x1, load<Floats>(block.x1));
      const Floats height = lower(y2, load<Floats>(block.y2)) - higher(y1, load<Floats>(block.y1));
      const Floats common = higher(width + offset, Floats{}) * (height + offset);
      const Floats needed = share + load<Floats>(block.shares);
      const Ints likely = (load<Ints>(block.groups) == group) & (common > needed);
      const uint32_t certain =
          kIsHull ? lane_bits(likely & (common > needed * (1 + 2 * kRoundingMargin))) : 0;
      return {lane_bits(likely) ^ certain, certain};
    }
  };

  bool decode_shapes(const Head& given, bool class_agnostic, int64_t image, const Key* keys) {
    const Head head = given;  // a copy, which the stores below cannot change
    const uint32_t count = count_;
    Shape* shapes = shapes_.room(count);
    int32_t* groups = groups_.room(count);
    const int64_t label_mask = class_agnostic ? 0 : -1;
    uint64_t label_bits = 0;
    const auto decode_each = [&]() __attribute__((always_inline)) {
      for (uint32_t i = 0; i < count; ++i) {
        Decoded<G> decoded = {};
        const bool valid = decode<G>(head, image, keys[i], decoded);
        label_bits |= decoded.label & label_mask;
        shapes[i] = valid ? shape_of<G>(head.spec, decoded.box) : Shape{};
        groups[i] = valid ? int32_t(decoded.label & label_mask) : kDropped;
      }
    };
    // The same loop twice: for a plain table of boxes, the compiler drops most of it.
    if (kIsHull && head.is_plain_table()) {
      decode_each();
    } else {
      decode_each();
    }
    return label_bits <= INT32_MAX;
  }

  // The most of their summed volumes that two 3D boxes can have in common, wherever they stand.
  static double most_shared(const Prism::Shape& a, const Prism::Shape& b) {
    const double height = lesser(a.top, b.top) - greater(a.bottom, b.bottom);
    return lesser(Prism::area(a, 0), Prism::area(b, 0)) * height /
           (Prism::volume(a) + Prism::volume(b));
  }

  // A float32 hull that leaves out nothing of this one, as far as kFar.
  Hull around(const Upright<double>::Shape& hull) const {
    const auto moved = [&](double side, double outwards) {
      const double slack = (magnitude(side) + offset_) * 0x1p-22 + 1e-37;
      return float(clamp(side + outwards * slack, -double(kFar), double(kFar)));
    };
    return {moved(hull.x1, -1), moved(hull.y1, -1), moved(hull.x2, 1), moved(hull.y2, 1)};
  }

  Hull hull_in(uint32_t slot) const {
    const Block& block = blocks_[slot / kLanes];
    const uint32_t lane = slot % kLanes;
    return {block.x1[lane], block.y1[lane], block.x2[lane], block.y2[lane]};
  }

  Shape shape_in(uint32_t slot) const {
    if constexpr (kIsHull) {
      return hull_in(slot);
    } else {
      return placed_[slot];
    }
  }

  Buffer<Shape> shapes_;  // these three in the order of the keys
  Buffer<Hull> hulls_;
  Buffer<int32_t> groups_;
  Buffer<Block> blocks_;  // these two by slot
  Buffer<Shape> placed_;
  Strips strips_;
  uint32_t count_;
  float offset_, share_;
};

DETPOST_TARGET_END
