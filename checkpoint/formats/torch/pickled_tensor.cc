#include "sconce/checkpoint/formats/torch/pickled_tensor.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"

namespace sconce {
namespace {

using Kind = PickleValue::Kind;
using Arguments = std::span<const PickleValue* const>;

constexpr std::string_view kRebuild = "torch._utils._rebuild_";
constexpr std::string_view kParameter = "torch.nn.parameter.Parameter";

absl::Status Malformed() {
  return absl::DataLossError("its description is malformed");
}

std::string_view GlobalName(const PickleValue* value) {
  if (value == nullptr || value->kind != Kind::kGlobal) return "";
  return value->text;
}

// Such as "FloatStorage" for "torch.cuda.FloatStorage".
std::string_view LastPart(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

bool RebuildsSubclass(std::string_view function) {
  return function.starts_with("torch._tensor._rebuild_from_type") ||
         function == "torch.tensor._rebuild_from_type";
}

// Whether the function's first argument is the tensor itself.
bool WrapsTensor(std::string_view function) {
  return function == kParameter ||
         (absl::ConsumePrefix(&function, kRebuild) &&
          (function.starts_with("parameter") ||
           function == "device_tensor_from_cpu_tensor"));
}

std::optional<std::int64_t> Count(const PickleValue* value) {
  if (value->kind != Kind::kInteger || value->integer < 0) return std::nullopt;
  return value->integer;
}

absl::StatusOr<std::vector<std::int64_t>> Counts(const PickleValue* list) {
  // A torch.Size is a call on a tuple.
  if (GlobalName(list->callable) == "torch.Size" &&
      list->arguments->items.size() == 1) {
    list = list->arguments->items[0];
  }
  if (list->kind != Kind::kList || list->items.size() > kMostDimensions) {
    return Malformed();
  }
  std::vector<std::int64_t> counts;
  for (const PickleValue* item : list->items) {
    const std::optional<std::int64_t> count = Count(item);
    if (!count) return Malformed();
    counts.push_back(*count);
  }
  return counts;
}

absl::Status UnknownType(std::string_view name) {
  return absl::UnimplementedError(
      absl::StrCat("its type ", Quoted(name), " is not supported"));
}

absl::Status MetaTensor() {
  return absl::UnimplementedError("it is a meta tensor, and has no values");
}

// LibTorch's pickler names a storage class even for types that Python has none
// for.
const ElementType* TypeOfStorage(std::string_view name) {
  if (!absl::ConsumeSuffix(&name, "Storage")) return nullptr;
  for (const ElementType& type : ElementTypes()) {
    if (name == c10::toString(type.type)) return &type;
  }
  return nullptr;
}

absl::Status UnsupportedKind(std::string_view function) {
  const std::string_view kind = absl::StripPrefix(function, kRebuild);
  if (kind == "sparse_tensor") {
    return absl::UnimplementedError("it is sparse; save its to_dense()");
  }
  if (kind == "qtensor") {
    return absl::UnimplementedError("it is quantized; save its dequantize()");
  }
  if (kind == "meta_tensor_no_storage") return MetaTensor();
  return absl::UnimplementedError(absl::StrCat(
      "it is made by ", Quoted(function), "; save it as a plain tensor"));
}

bool HasFlag(const PickleValue& flags, std::string_view name) {
  // Bounds the search, since many tensors could share one huge dictionary.
  constexpr std::size_t kMostItems = 16;
  if (flags.items.size() > kMostItems) return false;
  const PickleValue* flag = flags.Find(name);
  return flag != nullptr && flag->integer != 0;
}

// The arguments are the storage, offset, shape, strides, requires_grad and
// hooks; then the type if `has_type`; then perhaps flags.
absl::StatusOr<PickledTensor> ParseView(Arguments arguments, bool has_type) {
  constexpr std::size_t kTypeIndex = 6;
  if (arguments.size() < (has_type ? kTypeIndex + 1 : 4) ||
      !IsPickledStorage(*arguments[0])) {
    return Malformed();
  }
  PickledTensor tensor;
  ABSL_ASSIGN_OR_RETURN(tensor.storage, ParseStorage(*arguments[0]));
  ABSL_ASSIGN_OR_RETURN(tensor.shape, Counts(arguments[2]));
  ABSL_ASSIGN_OR_RETURN(tensor.strides, Counts(arguments[3]));
  const std::optional<std::int64_t> offset = Count(arguments[1]);
  if (!offset || tensor.shape.size() != tensor.strides.size() ||
      __builtin_add_overflow(*offset, tensor.storage.view_offset,
                             &tensor.offset)) {
    return Malformed();
  }
  tensor.type = tensor.storage.type;
  if (has_type) {
    const std::string_view name = GlobalName(arguments[kTypeIndex]);
    const ElementType* type =
        FindElementType(&ElementType::python, LastPart(name));
    if (type == nullptr) return UnknownType(name);
    tensor.type = type->type;
  }
  const std::size_t flags_index = kTypeIndex + (has_type ? 1 : 0);
  if (arguments.size() > flags_index) {
    tensor.is_conjugated = HasFlag(*arguments[flags_index], "conj");
    tensor.is_negated = HasFlag(*arguments[flags_index], "neg");
  }
  if (!LiesWithinStorage(tensor)) {
    return absl::DataLossError(absl::StrCat(
        "its shape ", ShapeText(tensor.shape), ", strides ",
        ShapeText(tensor.strides), " and offset ", tensor.offset,
        " do not fit its storage of ", tensor.storage.bytes, " bytes"));
  }
  return tensor;
}

}  // namespace

bool LiesWithinStorage(const PickledTensor& tensor) {
  const std::optional<std::uint64_t> bytes =
      ByteCount(tensor.shape, tensor.type);
  if (!bytes) return false;
  if (*bytes == 0) return true;
  std::int64_t last = tensor.offset;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(tensor.shape[i] - 1, tensor.strides[i],
                               &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  return last < tensor.storage.bytes /
                    static_cast<std::int64_t>(c10::elementSize(tensor.type));
}

bool IsPickledStorage(const PickleValue& value) {
  return value.kind == Kind::kPersistentId && !value.arguments->items.empty() &&
         value.arguments->items[0]->text == "storage";
}

// The fields are "storage", the class, the key, the device, the number of
// elements, and in the legacy format None or a view's key, offset and size.
absl::StatusOr<PickledStorage> ParseStorage(const PickleValue& value) {
  const Arguments fields = value.arguments->items;
  if (fields.size() < 5 || fields[2]->kind != Kind::kString) return Malformed();
  if (fields[3]->text == "meta") return MetaTensor();
  PickledStorage storage = {.key = fields[2]->text};
  const std::string_view name = LastPart(GlobalName(fields[1]));
  if (const ElementType* type = TypeOfStorage(name)) {
    storage.type = type->type;
  } else if (name == "QInt32Storage") {
    // No tensor of this is read, but a legacy file needs its width.
    storage.type = at::kInt;
  } else if (name != "UntypedStorage" && !name.starts_with('Q')) {
    return UnknownType(name);
  }
  const std::optional<std::uint64_t> bytes =
      ByteCount({Count(fields[4]).value_or(-1)}, storage.type);
  if (!bytes) return Malformed();
  storage.bytes = static_cast<std::int64_t>(*bytes);
  if (fields.size() > 5 && fields[5]->items.size() == 3) {
    const std::optional<std::int64_t> offset = Count(fields[5]->items[1]);
    if (!offset) return Malformed();
    storage.view_offset = *offset;
  }
  return storage;
}

bool IsPickledTensor(const PickleValue& value) {
  const std::string_view function = GlobalName(value.callable);
  return function.starts_with(kRebuild) || function == kParameter ||
         RebuildsSubclass(function);
}

absl::StatusOr<PickledTensor> ParseTensor(const PickleValue& value) {
  // A Parameter of a subclass has two wrappers. Only a cycle has many.
  constexpr int kMostWrappers = 8;
  const PickleValue* callable = value.callable;
  const PickleValue* call_arguments = value.arguments;
  for (int i = 0; i < kMostWrappers && callable != nullptr; ++i) {
    const std::string_view function = GlobalName(callable);
    const Arguments arguments = call_arguments->items;
    if (WrapsTensor(function)) {
      if (arguments.empty()) break;
      callable = arguments[0]->callable;
      call_arguments = arguments[0]->arguments;
    } else if (RebuildsSubclass(function)) {
      if (arguments.size() < 3) break;
      callable = arguments[0];
      call_arguments = arguments[2];
    } else {
      const std::string_view kind = absl::StripPrefix(function, kRebuild);
      if (kind != "tensor" && kind != "tensor_v2" && kind != "tensor_v3") {
        return UnsupportedKind(function);
      }
      return ParseView(arguments, /*has_type=*/kind == "tensor_v3");
    }
  }
  return Malformed();
}

}  // namespace sconce
