#ifndef SCONCE_CHECKPOINT_TESTING_EXPECTED_TENSORS_H_
#define SCONCE_CHECKPOINT_TESTING_EXPECTED_TENSORS_H_

#include <filesystem>
#include <map>

#include "sconce/base/tensor_dict.h"

namespace sconce {

// Returns the tensors that Python expects of each fixture in `folder`, by the
// fixture's path. They come from "expected.tsv", which is text so that no
// reader under test has a part in them. A line has a file, an escaped name, a
// dtype, a shape and the bytes in hexadecimal. Fails the test if a fixture has
// no line.
std::map<std::filesystem::path, TensorDict> ExpectedTensors(
    const std::filesystem::path& folder);

// Returns the same tensors in the order of their names.
TensorDict SortedByName(const TensorDict& tensors);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_TESTING_EXPECTED_TENSORS_H_
