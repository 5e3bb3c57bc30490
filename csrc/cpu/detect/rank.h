// Ranking, done only as far as it is needed.
#pragma once

#include "common/detect/rank.h"
#include "cpu/buffer.h"

namespace detpost::cpu {

// Hands out keys in rank order, a run at a time.
class Ranking {
 public:
  struct Run {
    const Key* keys;
    size_t count;
  };

  // Fill this before calling `next`. Keys of equal score stay in the order given.
  Buffer<Key>& restart() {
    waiting_.clear();
    return waiting_;
  }

  size_t remaining() const { return waiting_.size(); }

  // Drops all but the best `count` keys. Those may or may not be sorted then.
  const Buffer<Key>& keep_best(size_t count);

  // The best `wanted` remaining keys or somewhat more, sorted. Valid until the next call.
  Run next(size_t wanted);

 private:
  Buffer<Key> waiting_, run_, spare_;
};

}  // namespace detpost::cpu
