// COCO's segmentations to run lengths, and run lengths to COCO's strings.
#pragma once

#include "cpu/text/table.h"

namespace detpost::cpu::text {

struct Frame {
  int64_t height, width;  // 0 if they are not known
};

struct MaskSummary {
  int64_t runs, area;
  int64_t x1, y1, x2, y2;  // around the pixels that are set; 0 if none is
};

struct Masks {
  Buffer<uint32_t> runs;
  std::string problem;
  int64_t row = 0;  // the first with a problem
};

// A span holds polygons, or a `size` with `counts` as a string or a list. An empty span, null and
// [] are no mask, and get no runs. Polygons need the row's frame; a `size` must equal it, or sets
// it.
Masks read_masks(std::string_view text, const Span* spans, int64_t rows, Frame* frames,
                 MaskSummary* summaries, size_t most_runs, int threads);

// A line for each mask, with a JSON object, or empty if it has no runs.
Buffer<char> write_masks(const uint32_t* runs, const int64_t* offsets, const Frame* frames,
                         int64_t rows);

}  // namespace detpost::cpu::text
