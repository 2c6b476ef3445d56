#include "sconce/checkpoint/formats/torch/torch_writer.h"

#include <c10/util/strides.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/json_walk.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/formats/torch/pickle.h"
#include "sconce/checkpoint/formats/torch/pickle_writer.h"
#include "sconce/checkpoint/formats/torch/pickled_tensor.h"
#include "sconce/checkpoint/formats/torch/zip_writer.h"

namespace sconce {
namespace {

using enum PickleOpcode;

// Refuses what Python or ReadPickle would not read back.
absl::StatusOr<std::string> CheckedString(std::string_view text) {
  if (text.size() > kMostPickleStringBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(text), " is longer than the limit of ",
                     kMostPickleStringBytes, " bytes"));
  }
  ABSL_RETURN_IF_ERROR(JsonString(text).status());
  return PickleString(text);
}

// Describes the Packed form of `tensor`.
std::string PickleTensor(const at::Tensor& tensor, const ElementType& type,
                         std::size_t key) {
  const bool is_typed = !type.storage_class.empty();
  const std::string storage = PickleTuple(absl::StrCat(
      PickleString("storage"),
      is_typed ? PickleGlobal("torch", type.storage_class)
               : PickleGlobal("torch.storage", "UntypedStorage"),
      PickleString(absl::StrCat(key)), PickleString("cpu"),
      PickleInteger(tensor.numel() * (is_typed ? 1 : tensor.element_size()))));
  return PickleCall(
      "torch._utils", is_typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3",
      absl::StrCat(storage, Op(kBinPersId), /*offset*/ PickleInteger(0),
                   PickleIntegers(tensor.sizes()),
                   PickleIntegers(c10::contiguous_strides(tensor.sizes())),
                   /*requires_grad*/ Op(kNewFalse),
                   /*hooks*/ PickleOrderedDict(""),
                   is_typed ? "" : PickleGlobal("torch", type.python)));
}

// Appends to `storages` one tensor for each key that the pickle uses.
absl::StatusOr<std::string> PickleContent(const TensorFile& content,
                                          std::vector<at::Tensor>& storages) {
  absl::flat_hash_map<std::string, std::size_t> keys;
  std::string entries;
  for (const auto& [name, tensor] : content.tensors) {
    ABSL_RETURN_IF_ERROR(CheckDense(name, tensor));
    const ElementType* type = FindElementType(tensor.scalar_type());
    if (type == nullptr || !ByteCount(tensor.sizes(), type->type)) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot write the ", TypeName(tensor.scalar_type()),
                       ShapeText(tensor.sizes()), " tensor ", Quoted(name)));
    }
    const auto [key, is_new] = keys.emplace(ViewIdentity(tensor), keys.size());
    if (is_new) storages.push_back(tensor);
    ABSL_ASSIGN_OR_RETURN(const std::string pickled_name, CheckedString(name));
    absl::StrAppend(&entries, pickled_name,
                    PickleTensor(tensor, *type, key->second));
  }
  std::string metadata;
  for (const auto& [key, value] : content.metadata) {
    ABSL_ASSIGN_OR_RETURN(const std::string pickled_key, CheckedString(key));
    ABSL_ASSIGN_OR_RETURN(const std::string pickled, CheckedString(value));
    absl::StrAppend(&metadata, pickled_key, pickled);
  }
  const std::string attributes = PickleDict(
      PickleString(kPickledMetadataAttribute) + PickleDict(metadata));
  return WholePickle(PickleOrderedDict(entries) + attributes + Op(kBuild));
}

absl::Status Write(const TensorFile& content, WritableFile& out) {
  std::vector<at::Tensor> storages;
  ABSL_ASSIGN_OR_RETURN(const std::string pickle,
                        PickleContent(content, storages));
  ZipWriter zip(out);
  ABSL_RETURN_IF_ERROR(zip.Add("archive/data.pkl", pickle));
  ABSL_RETURN_IF_ERROR(zip.Add("archive/byteorder", "little"));
  for (std::size_t key = 0; key < storages.size(); ++key) {
    ABSL_RETURN_IF_ERROR(zip.Add(absl::StrCat("archive/data/", key),
                                 BytesOf(Packed(storages[key]))));
  }
  ABSL_RETURN_IF_ERROR(zip.Add("archive/version", "3\n"));
  return zip.Finish();
}

}  // namespace

absl::Status WriteTorchZip(const TensorFile& content, WritableFile& out) {
  return CatchAsStatus([&] { return Write(content, out); });
}

}  // namespace sconce
