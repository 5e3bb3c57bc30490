// Reading like files. See detpost/backend/loading.py.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "cpu/files/like_files.h"

namespace detpost {
namespace {

using cpu::LikeFiles;
using Arrays = std::vector<std::tuple<size_t, size_t, int, uint32_t, size_t, bool>>;

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void create(LikeFiles* self, size_t size, const Arrays& arrays, const nb::bytes& skeleton,
            const nb::bytes& mask) {
  new (self) LikeFiles{size, {}, text_of(skeleton), text_of(mask)};
  for (const auto& [start, bytes, float_size, header_crc, crc_at, same] : arrays)
    self->arrays.push_back({start, bytes, float_size, header_crc, crc_at, same});
}

size_t read(const LikeFiles& like, const std::vector<nb::bytes>& names,
            const std::vector<uintptr_t>& addresses) {
  std::vector<std::string> paths;
  std::vector<char*> places;
  for (const nb::bytes& name : names) paths.push_back(text_of(name));
  for (const uintptr_t address : addresses) places.push_back(at<char>(address));
  const nb::gil_scoped_release released;
  return like.read(paths, places);
}

}  // namespace

void bind_files(nb::module_& module) {
  module.attr("READS_LIKE_FILES") = cpu::checksum_function() != nullptr;
  nb::class_<LikeFiles>(module, "LikeFiles").def("__init__", &create).def("read", &read);
}

}  // namespace detpost
