#include "cpu/files/like_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace detpost::cpu {
namespace {

constexpr size_t kWindow = 256 << 10;  // read at once, and checked while it is in the cache

class File {
 public:
  // A pipe must not block here.
  explicit File(const std::string& path)
      : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  File(const File&) = delete;
  ~File() {
    if (number_ >= 0) close(number_);
  }

  bool has_size(size_t size) const {
    struct stat status;
    return fstat(number_, &status) == 0 && S_ISREG(status.st_mode) &&
           size_t(status.st_size) == size;
  }

  bool read(char* to, size_t size, size_t offset) const {
    return size == 0 || pread(number_, to, size, off_t(offset)) == ssize_t(size);
  }

 private:
  int number_;
};

bool read_skeleton(const LikeFiles& like, const File& file, std::string& skeleton) {
  size_t from = 0, at = 0;
  for (const StoredArray& array : like.arrays) {
    if (!file.read(&skeleton[at], array.start - from, from)) return false;
    at += array.start - from, from = array.start + array.size;
  }
  if (!file.read(&skeleton[at], like.file_size - from, from)) return false;
  char differences = 0;
  for (size_t i = 0; i < skeleton.size(); ++i)
    differences |= (skeleton[i] ^ like.skeleton[i]) & like.mask[i];
  return !differences;
}

bool read_values(const StoredArray& array, const File& file, const std::string& skeleton,
                 char* place, char* window) {
  const AddToChecksum add = checksum_function();
  Checksum sum = {array.header_crc};
  for (size_t at = 0; at < array.size; at += kWindow) {
    const size_t size = std::min(kWindow, array.size - at);
    char* to = array.same ? window : place + at;
    if (!file.read(to, size, array.start + at)) return false;
    if (array.same && memcmp(to, place + at, size) != 0) return false;
    if (!array.same) add(sum, to, size, array.float_size);
  }
  // The checksum of values that are the same is not masked in the skeleton.
  return array.same || (sum.finite && memcmp(&sum.crc, &skeleton[array.crc_at], 4) == 0);
}

}  // namespace

size_t LikeFiles::read(const std::vector<std::string>& paths,
                       const std::vector<char*>& places) const {
  std::string own(skeleton.size(), 0);
  const std::unique_ptr<char[]> window(new char[kWindow]);
  for (size_t i = 0; i < paths.size(); ++i) {
    const File file(paths[i]);
    if (!file.has_size(file_size) || !read_skeleton(*this, file, own)) return i;
    for (size_t at = 0; at < arrays.size(); ++at) {
      const StoredArray& array = arrays[at];
      if (!places.at(at)) continue;
      if (!read_values(array, file, own, places[at] + i * array.size * !array.same, window.get()))
        return i;
    }
  }
  return paths.size();
}

}  // namespace detpost::cpu
