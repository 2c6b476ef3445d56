#ifndef SCONCE_CHECKPOINT_TESTING_FUZZING_H_
#define SCONCE_CHECKPOINT_TESTING_FUZZING_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace sconce {

// Reads `bytes` as weights, with `shard` as the content of any shard, and
// aborts unless what it read can be written and read back the same.
void FuzzWeights(const std::string& bytes, const std::string& shard = "");

inline std::string FuzzInput(const std::uint8_t* data, std::size_t size) {
  return {data, data + size};
}

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_TESTING_FUZZING_H_
