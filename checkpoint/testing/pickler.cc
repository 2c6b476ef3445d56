#include "sconce/checkpoint/testing/pickler.h"

#include <cstddef>

#include "absl/strings/str_cat.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/torch/zip_writer.h"

namespace sconce {
namespace {

using absl::StrCat;

std::string Ints(TestPickler::Sizes values) {
  std::string items;
  for (const std::int64_t value : values) items += TestPickler::Int(value);
  switch (values.size()) {
    case 0:
      return ")";
    case 1:
      return items + "\x85";
    case 2:
      return items + "\x86";
    case 3:
      return items + "\x87";
    default:
      return TestPickler::Tuple(items);
  }
}

}  // namespace

std::string TestPickler::Int(std::int64_t value) {
  if (std::in_range<std::uint8_t>(value)) return "K" + LittleEndian(value, 1);
  if (std::in_range<std::uint16_t>(value)) return "M" + LittleEndian(value, 2);
  if (std::in_range<std::int32_t>(value)) return "J" + LittleEndian(value, 4);
  return "\x8a\x08" + LittleEndian(value, 8);
}

std::string TestPickler::Tuple(std::string_view items) {
  return items.empty() ? ")" : StrCat("(", items, "t");
}

std::string TestPickler::List(std::string_view items) {
  return StrCat("](", items, "e");
}

std::string TestPickler::Text(std::string_view text) const {
  if (protocol_ >= 4 && text.size() < 256) {
    return StrCat("\x8c", LittleEndian(text.size(), 1), text);
  }
  return StrCat("X", LittleEndian(text.size(), 4), text);
}

std::string TestPickler::Global(std::string_view module,
                                std::string_view name) const {
  if (protocol_ >= 4) return StrCat(Text(module), Text(name), "\x93");
  return StrCat("c", module, "\n", name, "\n");
}

std::string TestPickler::Call(std::string_view module, std::string_view name,
                              std::string_view arguments) const {
  return StrCat(Global(module, name), Tuple(arguments), "R");
}

std::string TestPickler::SetItems(const Entries& entries) const {
  std::string items;
  for (const auto& [key, value] : entries) items += Text(key) + value;
  if (entries.empty()) return "";
  return entries.size() == 1 ? items + "s" : StrCat("(", items, "u");
}

std::string TestPickler::Dict(const Entries& entries) const {
  return "}" + SetItems(entries);
}

std::string TestPickler::OrderedDict(const Entries& entries) const {
  return Call("collections", "OrderedDict", "") + SetItems(entries);
}

std::string TestPickler::Object(std::string_view module, std::string_view name,
                                const Entries& attributes) const {
  return StrCat(Global(module, name), ")\x81", Dict(attributes), "b");
}

std::string TestPickler::Storage(int key, std::int64_t count,
                                 std::string_view type,
                                 std::string_view device) const {
  return Tuple(StrCat(Text("storage"), Global("torch", type), Text(StrCat(key)),
                      Text(device), Int(count), is_legacy_ ? "N" : "")) +
         "Q";
}

std::string TestPickler::Tensor(std::string_view storage, std::int64_t offset,
                                Sizes shape, Sizes strides) const {
  return Call("torch._utils", "_rebuild_tensor_v2",
              StrCat(storage, Int(offset), Ints(shape), Ints(strides), "\x89",
                     OrderedDict({})));
}

std::string TestPickler::Pickle(std::string_view value) const {
  const std::string frame =
      protocol_ >= 4 ? "\x95" + LittleEndian(value.size() + 1, 8) : "";
  return StrCat("\x80", LittleEndian(protocol_, 1), frame, value, ".");
}

std::string TestPickler::File(std::string_view value,
                              const std::vector<Record>& records) const {
  if (!is_legacy_) {
    Entries entries = {{"m/data.pkl", Pickle(value)},
                       {"m/byteorder", "little"},
                       {"m/version", "3\n"}};
    for (std::size_t key = 0; key < records.size(); ++key) {
      entries.emplace_back(StrCat("m/data/", key), records[key].bytes);
    }
    return Zip(entries);
  }
  std::string keys;
  std::string data;
  for (std::size_t key = 0; key < records.size(); ++key) {
    const auto& [bytes, element_size] = records[key];
    keys += Text(StrCat(key));
    data += LittleEndian(bytes.size() / element_size, 8) + bytes;
  }
  return StrCat(Pickle("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"),
                Pickle(Int(1001)), Pickle(Dict({{"little_endian", "\x88"}})),
                Pickle(value), Pickle(List(keys)), data);
}

std::string TestPickler::Zip(const Entries& entries) {
  MemoryFile file;
  ZipWriter zip(file);
  for (const auto& [name, bytes] : entries) EXPECT_OK(zip.Add(name, bytes));
  EXPECT_OK(zip.Finish());
  return file.bytes();
}

}  // namespace sconce
