#include "sconce/checkpoint/formats/torch/pickle_writer.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"

namespace sconce {
namespace {

using enum PickleOpcode;

std::string SetItems(std::string_view items) {
  return items.empty() ? "" : absl::StrCat(Op(kMark), items, Op(kSetItems));
}

}  // namespace

std::string PickleInteger(std::int64_t value) {
  if (std::in_range<std::int32_t>(value)) {
    return Op(kBinInt) + LittleEndian(value, 4);
  }
  return Op(kLong1) + LittleEndian(8, 1) + LittleEndian(value, 8);
}

std::string PickleString(std::string_view text) {
  return absl::StrCat(Op(kBinUnicode), LittleEndian(text.size(), 4), text);
}

std::string PickleGlobal(std::string_view module, std::string_view name) {
  return absl::StrCat(Op(kGlobal), module, "\n", name, "\n");
}

std::string PickleTuple(std::string_view items) {
  if (items.empty()) return Op(kEmptyTuple);
  return absl::StrCat(Op(kMark), items, Op(kTuple));
}

std::string PickleIntegers(std::span<const std::int64_t> values) {
  std::string items;
  for (const std::int64_t value : values) items += PickleInteger(value);
  return PickleTuple(items);
}

std::string PickleDict(std::string_view items) {
  return Op(kEmptyDict) + SetItems(items);
}

std::string PickleOrderedDict(std::string_view items) {
  return PickleCall("collections", "OrderedDict", "") + SetItems(items);
}

std::string PickleCall(std::string_view module, std::string_view name,
                       std::string_view arguments) {
  return PickleGlobal(module, name) + PickleTuple(arguments) + Op(kReduce);
}

std::string WholePickle(std::string_view value) {
  return absl::StrCat(Op(kProto), LittleEndian(2, 1), value, Op(kStop));
}

}  // namespace sconce
