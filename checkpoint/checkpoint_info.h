#ifndef SCONCE_CHECKPOINT_CHECKPOINT_INFO_H_
#define SCONCE_CHECKPOINT_CHECKPOINT_INFO_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sconce {

// This is what a checkpoint's manifest says.
struct CheckpointInfo {
  // A part is the file NAME.safetensors.
  struct Part {
    std::string name;
    std::uint64_t size = 0;
    std::uint32_t crc32c = 0;

    bool operator==(const Part&) const = default;
  };

  std::int64_t step = 0;
  std::int64_t epoch = 0;
  std::optional<double> score;
  std::vector<Part> parts;
  std::optional<std::int64_t> result_step;
  // If above 0, that many ranks wrote it, and `parts` lists their files too.
  std::int64_t shards = 0;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_CHECKPOINT_INFO_H_
