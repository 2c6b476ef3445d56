// What the tests of data sets share.

#ifndef SCONCE_TRAINER_TESTING_DATA_H_
#define SCONCE_TRAINER_TESTING_DATA_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce::internal {

// Builds a DataModule or NewInputs from "KIND { path: PATH FIELDS }".
template <typename Base>
absl::StatusOr<std::shared_ptr<Base>> CreateData(
    std::string_view kind, const std::filesystem::path& path,
    std::string_view fields, const typename Base::Context& context) {
  return Registry<Base>::Global().Create(
      OrThrow(ParseConfig<DataConfig>(
          absl::StrCat(kind, " { path: '", path.string(), "' ", fields, "}"))),
      context);
}

inline std::shared_ptr<const FittedData> FittedOf(const DataModule& data) {
  return std::make_shared<FittedData>(data.spec(), data.Preprocessing());
}

inline TensorDict GatherAll(Dataset& dataset, BatchRequest request = {}) {
  request.indices = at::arange(dataset.size());
  return dataset.Gather(request);
}

// A .npy file. `shape` is Python's, such as "(2, 3)".
inline std::string NpyBytes(std::string_view type, std::string_view shape,
                            std::string_view data, bool fortran = false) {
  const std::string header = absl::StrCat(
      "{'descr': '", type, "', 'fortran_order': ", fortran ? "True" : "False",
      ", 'shape': ", shape, ", }\n");
  const std::string version_and_size = {1, 0, static_cast<char>(header.size()),
                                        0};
  return absl::StrCat("\x93NUMPY", version_and_size, header, data);
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_TESTING_DATA_H_
