#include "sconce/checkpoint/formats/tensors/catalog.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/names.h"

namespace sconce {

absl::StatusOr<TensorFile> ReadCatalog(const Catalog& catalog,
                                       const ReadOptions& options) {
  if (options.dtype && !at::isFloatingType(*options.dtype)) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read floating tensors as ",
                     TypeName(*options.dtype), ", which is no floating type"));
  }
  TensorFile content = {.metadata = catalog.metadata};
  std::vector<const StoredTensor*> wanted;
  for (const StoredTensor& stored : catalog.tensors) {
    if (!stored.name.starts_with(options.prefix)) continue;
    // Takes the name's place in the order.
    content.tensors.Set(stored.name.substr(options.prefix.size()), {});
    wanted.push_back(&stored);
    if (content.tensors.size() != wanted.size()) {
      return absl::DataLossError(
          absl::StrCat("two tensors are named ", Quoted(stored.name)));
    }
  }
  std::ranges::stable_sort(wanted, {}, &StoredTensor::position);
  for (const StoredTensor* stored : wanted) {
    absl::StatusOr<at::Tensor> tensor =
        CatchAsStatus([&] { return stored->read(options); });
    if (!tensor.ok()) {
      return WithContext(tensor.status(), "tensor " + Quoted(stored->name));
    }
    content.tensors.Set(stored->name.substr(options.prefix.size()),
                        *std::move(tensor));
  }
  return content;
}

}  // namespace sconce
