#ifndef SCONCE_TRAINER_REPORT_IMAGES_H_
#define SCONCE_TRAINER_REPORT_IMAGES_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sconce/base/file_system.h"
#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

// Returns an <img> that holds `image`, which is as in a LogRecord. It is shrunk
// to `longest_side`, and further until it takes at most 256 KiB of the page.
std::string Picture(const at::Tensor& image, std::string_view label,
                    std::int64_t longest_side);

// Keeps the latest image of each of the 24 names that were logged last.
class LatestImages {
 public:
  // Takes up a run's PNG files, leaving out any that cannot be read.
  absl::Status Read(FileSystem& files, const std::filesystem::path& run_dir);

  void Add(std::int64_t step, const TensorDict& images);

  // Returns the report's section, which is empty if there is no image.
  std::string Section();

 private:
  struct Latest {
    std::int64_t step = 0;
    // Most images are replaced before a page is written, so they are encoded
    // only then, and `html` takes the place of `pixels`.
    at::Tensor pixels;
    std::string html;
  };

  void Keep(std::string folder_name, Latest image);

  std::map<std::string, Latest> by_folder_name_;
  bool overflowed_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_IMAGES_H_
