#include "sconce/checkpoint/state_codec.h"

#include <ATen/ATen.h>
#include <c10/util/Type.h>

#include <cstring>
#include <locale>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <typeindex>

#include "absl/base/no_destructor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"

namespace sconce::state_internal {
namespace {

// A value that is not one tensor has a note in the metadata, under this and its
// name.
constexpr std::string_view kNotePrefix = "state:";
constexpr std::string_view kUndefined = "undefined";
constexpr std::string_view kList = "list ";
constexpr std::string_view kDict = "dict ";

void SetNote(const std::string& name, std::string_view note, TensorFile& out) {
  out.metadata[absl::StrCat(kNotePrefix, name)] = note;
}

std::string_view NoteOf(const Source& in) {
  const auto found = in.file.metadata.find(absl::StrCat(kNotePrefix, in.name));
  return found == in.file.metadata.end() ? std::string_view() : found->second;
}

std::string Describe(at::ScalarType type, std::int64_t dimensions) {
  return absl::StrCat(dimensions, "-dimensional ", c10::toString(type));
}

[[noreturn]] void FailAsNot(const Source& in, std::string_view expected) {
  std::string found = "nothing";
  if (const at::Tensor* tensor = in.file.tensors.Find(in.name)) {
    found = tensor->defined() ? Describe(tensor->scalar_type(), tensor->dim())
                              : kUndefined;
  } else if (const std::string_view note = NoteOf(in); !note.empty()) {
    found = note.substr(0, note.find(' '));
  }
  in.Fail(absl::StrCat("expected ", expected, ", but found ", found));
}

std::string KeyName(const std::string& name, std::string_view key) {
  return absl::StrCat(name, "[", key, "]");
}

template <typename Engine>
void EncodeEngine(const Engine& engine, const std::string& name,
                  TensorFile& out) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << engine;
  Codec<std::string>::Encode(text.str(), name, out);
}

template <typename Engine>
Engine DecodeEngine(const Source& in) {
  std::istringstream text(Codec<std::string>::Decode(in, nullptr));
  text.imbue(std::locale::classic());
  Engine engine;
  if (!(text >> engine) || !text.eof()) {
    in.Fail("is not the state of this kind of random generator");
  }
  return engine;
}

struct ConverterTable {
  std::mutex mutex;
  std::map<std::type_index, std::shared_ptr<const void>> by_type;
};

ConverterTable& GlobalConverters() {
  static absl::NoDestructor<ConverterTable> table;
  return *table;
}

}  // namespace

void Source::Fail(std::string_view cause) const {
  throw StatusError(absl::InvalidArgumentError(
      absl::StrCat("state \"", name, "\": ", cause)));
}

std::string ItemName(const std::string& name, std::size_t index) {
  return KeyName(name, absl::StrCat(index));
}

std::vector<std::string> ValueNames(const TensorFile& file) {
  std::set<std::string_view> names;
  const auto add = [&](std::string_view name) {
    names.insert(name.substr(0, name.find('[')));
  };
  for (const auto& [name, tensor] : file.tensors) add(name);
  for (const auto& [key, note] : file.metadata) {
    std::string_view name = key;
    if (absl::ConsumePrefix(&name, kNotePrefix)) add(name);
  }
  return {names.begin(), names.end()};
}

void EncodeLength(std::size_t length, const std::string& name,
                  TensorFile& out) {
  SetNote(name, absl::StrCat(kList, length), out);
}

std::size_t DecodeLength(const Source& in) {
  std::string_view note = NoteOf(in);
  std::size_t length = 0;
  if (!absl::ConsumePrefix(&note, kList) || !absl::SimpleAtoi(note, &length)) {
    FailAsNot(in, "a list");
  }
  return length;
}

void EncodeNumbers(const void* data, at::ScalarType type,
                   std::optional<std::size_t> length, const std::string& name,
                   TensorFile& out) {
  std::vector<std::int64_t> shape;
  if (length) shape.push_back(static_cast<std::int64_t>(*length));
  const at::Tensor numbers = at::empty(shape, type);
  if (numbers.numel() > 0) {
    std::memcpy(numbers.mutable_data_ptr(), data, numbers.nbytes());
  }
  out.tensors.Set(name, numbers);
}

at::Tensor DecodeNumbers(const Source& in, at::ScalarType type,
                         int dimensions) {
  const at::Tensor* numbers = in.file.tensors.Find(in.name);
  if (numbers == nullptr || !numbers->defined() ||
      numbers->scalar_type() != type || numbers->dim() != dimensions) {
    FailAsNot(in, Describe(type, dimensions));
  }
  return numbers->cpu().contiguous();
}

void Codec<at::Tensor>::Encode(const Value& value, const std::string& name,
                               TensorFile& out) {
  if (value.defined()) {
    out.tensors.Set(name, value.detach());
  } else {
    SetNote(name, kUndefined, out);
  }
}

at::Tensor Codec<at::Tensor>::Decode(const Source& in, const Value* current) {
  if (NoteOf(in) == kUndefined) return {};
  const at::Tensor* saved = in.file.tensors.Find(in.name);
  if (saved == nullptr || !saved->defined()) FailAsNot(in, "a tensor");
  const at::NoGradGuard no_grad;
  if (current == nullptr || !current->defined()) {
    return saved->clone();
  }
  const bool is_trained = current->requires_grad() && current->is_leaf();
  const at::TensorOptions options =
      at::device(current->device())
          .dtype((is_trained ? current : saved)->scalar_type());
  // `empty_like` keeps the strides, on which fused optimizers depend.
  const at::Tensor value = current->sizes() == saved->sizes()
                               ? at::empty_like(*current, options)
                               : at::empty(saved->sizes(), options);
  return value.copy_(*saved).requires_grad_(is_trained);
}

void Codec<TensorDict>::Encode(const Value& value, const std::string& name,
                               TensorFile& out) {
  SetNote(name, absl::StrCat(kDict, nlohmann::json(value.names()).dump()), out);
  for (const auto& [key, tensor] : value) {
    Codec<at::Tensor>::Encode(tensor, KeyName(name, key), out);
  }
}

TensorDict Codec<TensorDict>::Decode(const Source& in, const Value* current) {
  std::string_view note = NoteOf(in);
  if (!absl::ConsumePrefix(&note, kDict)) FailAsNot(in, "a dict");
  const auto keys =
      nlohmann::json::parse(note, nullptr, /*allow_exceptions=*/false);
  if (!keys.is_array() ||
      !std::all_of(keys.begin(), keys.end(),
                   [](const auto& key) { return key.is_string(); })) {
    in.Fail("its keys are not a list of strings");
  }
  TensorDict value;
  for (const nlohmann::json& item : keys) {
    const auto& key = item.get_ref<const std::string&>();
    value.Set(key, Codec<at::Tensor>::Decode(
                       {in.file, KeyName(in.name, key)},
                       current == nullptr ? nullptr : current->Find(key)));
  }
  return value;
}

void Codec<std::string>::Encode(const Value& value, const std::string& name,
                                TensorFile& out) {
  EncodeNumbers(value.data(), at::kByte, value.size(), name, out);
}

std::string Codec<std::string>::Decode(const Source& in,
                                       const Value* /*current*/) {
  const at::Tensor bytes = DecodeNumbers(in, at::kByte, 1);
  if (bytes.numel() == 0) return "";
  return {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()};
}

void Codec<std::mt19937>::Encode(const Value& value, const std::string& name,
                                 TensorFile& out) {
  EncodeEngine(value, name, out);
}

std::mt19937 Codec<std::mt19937>::Decode(const Source& in,
                                         const Value* /*current*/) {
  return DecodeEngine<Value>(in);
}

void Codec<std::mt19937_64>::Encode(const Value& value, const std::string& name,
                                    TensorFile& out) {
  EncodeEngine(value, name, out);
}

std::mt19937_64 Codec<std::mt19937_64>::Decode(const Source& in,
                                               const Value* /*current*/) {
  return DecodeEngine<Value>(in);
}

void SetConverters(const std::type_info& type,
                   std::shared_ptr<const void> converters) {
  ConverterTable& table = GlobalConverters();
  const std::scoped_lock lock(table.mutex);
  table.by_type[type] = std::move(converters);
}

absl::StatusOr<std::shared_ptr<const void>> FindConverters(
    const std::type_info& type) {
  ConverterTable& table = GlobalConverters();
  const std::scoped_lock lock(table.mutex);
  const auto found = table.by_type.find(type);
  if (found != table.by_type.end()) return found->second;
  return absl::InvalidArgumentError(
      absl::StrCat("the type ", c10::demangle(type.name()),
                   " needs RegisterStateConverters"));
}

}  // namespace sconce::state_internal
