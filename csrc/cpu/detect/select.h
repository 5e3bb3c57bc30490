// Reading scores: once, in the network's own layout and type.
#pragma once

#include "common/detect/rule.h"
#include "cpu/buffer.h"
#include "cpu/detect/rank.h"
#include "cpu/target.h"

DETPOST_TARGET_BEGIN

struct SelectScratch {
  Buffer<float> floats;
  Ranking hits;
};

// Appends the keys of a level's candidates in one image, in the order of their positions. Some
// that cannot be among the best `rule.top_n` may be left out.
void select(const Head& head, const Level& level, int64_t image, const Rule& rule,
            SelectScratch& scratch, Buffer<Key>& keys);

DETPOST_TARGET_END
