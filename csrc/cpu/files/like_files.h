// Reading stored .npz files that differ from a first one in nothing but values, checksums and
// times. Nothing is parsed here: detpost/base/npz has checked the first, and says where things lie.
#pragma once

#include <string>
#include <vector>

#include "cpu/files/checksum.h"

namespace detpost::cpu {

struct StoredArray {
  size_t start, size;   // of its values, in the file
  int float_size;       // not 0 if they must be finite floats
  uint32_t header_crc;  // of what comes before them in its ZIP member
  size_t crc_at;        // in the skeleton
  bool same;            // its values must be those of the first file
};

struct LikeFiles {
  size_t file_size;
  std::vector<StoredArray> arrays;  // in the file's order
  std::string skeleton;             // the first file without the arrays' values
  std::string mask;                 // the bits of it that others must share

  // Puts the values of file i at `places[array] + i * size`; or compares them with those at
  // `places[array]`, if they are to be the same; or passes over them, if that is null. Stops at the
  // first file that is different, damaged, unreadable or not finite, and returns its number.
  size_t read(const std::vector<std::string>& paths, const std::vector<char*>& places) const;
};

}  // namespace detpost::cpu
