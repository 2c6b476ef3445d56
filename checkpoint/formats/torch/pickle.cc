#include "sconce/checkpoint/formats/torch/pickle.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/formats/torch/pickle_input.h"
#include "sconce/checkpoint/formats/torch/pickle_opcodes.h"

namespace sconce {
namespace {

using Kind = PickleValue::Kind;
using Items = std::vector<const PickleValue*>;
using enum PickleOpcode;

constexpr std::uint64_t kNewestProtocol = 5;
// Bounds what is copied from shared values, which costs the file few bytes.
constexpr std::size_t kMostCopiedBytes = std::size_t{128} << 20;

absl::Status TooFewValues() {
  return absl::DataLossError("an instruction lacks its operands");
}

class Machine {
 public:
  Machine(const ReadableFile& file, std::uint64_t offset)
      : input_(file, offset) {}

  absl::StatusOr<Pickle> Run() && {
    const std::uint64_t begin = input_.offset();
    while (root_ == nullptr) {
      const std::uint64_t offset = input_.offset();
      if (const absl::Status status = Step(); !status.ok()) {
        return absl::Status(status.code(),
                            absl::StrCat("cannot read its pickle at byte ",
                                         offset, ": ", status.message()));
      }
    }
    return Pickle{root_, begin, input_.offset(), std::move(values_)};
  }

 private:
  absl::Status Step() {
    if (std::max({values_->size(), stack_.size(), marks_.size(),
                  memo_.size()}) > kMostPickleValues ||
        copied_bytes_ > kMostCopiedBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it has more than the limit of ", kMostPickleValues, " values"));
    }
    ABSL_ASSIGN_OR_RETURN(const std::uint64_t opcode, input_.Unsigned(1));
    return Execute(static_cast<PickleOpcode>(opcode));
  }

  absl::Status Execute(PickleOpcode opcode) {
    // clang-format off
    switch (opcode) {
      case kProto: return CheckProtocol();
      case kFrame: return input_.Skip(8);
      case kReadOnlyBuffer: return absl::OkStatus();
      case kStop: return Stop();

      case kNone: return Push(none_);
      case kNewTrue: return Push(true_);
      case kNewFalse: return Push(false_);
      case kBinInt1: return PushInteger(input_.Unsigned(1));
      case kBinInt2: return PushInteger(input_.Unsigned(2));
      case kBinInt: return PushInteger(input_.Signed(4));
      case kLong1: return PushLong(input_.Unsigned(1));
      case kLong4: return PushLong(input_.Unsigned(4));
      case kInt: return PushDecimal();
      case kShortBinString:
      case kShortBinUnicode: return PushString(input_.Unsigned(1));
      case kBinString:
      case kBinUnicode: return PushString(input_.Unsigned(4));
      case kBinUnicode8: return PushString(input_.Unsigned(8));
      case kShortBinBytes: return PushOpaque(input_.Unsigned(1));
      case kBinBytes: return PushOpaque(input_.Unsigned(4));
      case kBinBytes8:
      case kByteArray8: return PushOpaque(input_.Unsigned(8));
      case kBinFloat: return PushOpaque(8);
      case kExt1: return PushOpaque(1);
      case kExt2: return PushOpaque(2);
      case kExt4: return PushOpaque(4);
      case kNextBuffer: return PushOpaque(0);

      case kEmptyDict: return Push(New({.kind = Kind::kDict, .has_keys = true}));
      case kEmptyList:
      case kEmptySet:
      case kEmptyTuple: return PushList(Items());
      case kTuple1: return PushList(Pop(1));
      case kTuple2: return PushList(Pop(2));
      case kTuple3: return PushList(Pop(3));
      case kTuple:
      case kFrozenSet: return PushList(PopMarked());
      case kAppend: return AddItems(Pop(1), /*has_keys=*/false);
      case kAppends:
      case kAddItems: return AddItems(PopMarked(), /*has_keys=*/false);
      case kSetItem: return AddItems(Pop(2), /*has_keys=*/true);
      case kSetItems: return AddItems(PopMarked(), /*has_keys=*/true);

      case kGlobal: return PushGlobal();
      case kStackGlobal: return PushStackGlobal();
      case kReduce:
      case kNewObj: return PushObject(Pop(2));
      case kNewObjEx: return PushObject(Pop(3));
      case kObj: return PushOldStyleObject();
      case kBuild: return Build();
      case kBinPersId: return PushPersistentId();

      case kMark: marks_.push_back(stack_.size()); return absl::OkStatus();
      case kPop: return HasTop() ? Pop(1).status() : PopMarked().status();
      case kPopMark: return PopMarked().status();
      case kDup: return HasTop() ? Push(stack_.back()) : TooFewValues();
      case kBinPut: return Remember(input_.Unsigned(1));
      case kLongBinPut: return Remember(input_.Unsigned(4));
      case kMemoize: return Remember(memo_.size());
      case kBinGet: return Recall(input_.Unsigned(1));
      case kLongBinGet: return Recall(input_.Unsigned(4));
    }
    // clang-format on
    return absl::DataLossError(absl::StrCat(
        "0x", absl::Hex(static_cast<unsigned char>(opcode), absl::kZeroPad2),
        " is no instruction of protocols 2 to ", kNewestProtocol));
  }

  PickleValue* New(PickleValue value) {
    return &values_->emplace_back(std::move(value));
  }

  absl::Status Push(PickleValue* value) {
    stack_.push_back(value);
    return absl::OkStatus();
  }

  // Instructions see only what lies above the last mark.
  std::size_t Depth() const {
    return stack_.size() - (marks_.empty() ? 0 : marks_.back());
  }
  bool HasTop() const { return Depth() > 0; }

  absl::StatusOr<Items> Pop(std::size_t count) {
    if (count > Depth()) return TooFewValues();
    const auto top = std::span(stack_).last(count);
    Items items(top.begin(), top.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  absl::StatusOr<Items> PopMarked() {
    if (marks_.empty()) return TooFewValues();
    absl::StatusOr<Items> items = Pop(Depth());
    marks_.pop_back();
    return items;
  }

  absl::Status CheckProtocol() {
    ABSL_ASSIGN_OR_RETURN(const std::uint64_t protocol, input_.Unsigned(1));
    if (protocol <= kNewestProtocol) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("protocol ", protocol, " is newer than ", kNewestProtocol,
                     ", the newest that is supported"));
  }

  absl::Status Stop() {
    if (!HasTop()) return TooFewValues();
    root_ = stack_.back();
    return absl::OkStatus();
  }

  absl::Status PushInteger(const absl::StatusOr<std::int64_t>& integer) {
    ABSL_RETURN_IF_ERROR(integer.status());
    return Push(New({.kind = Kind::kInteger, .integer = *integer}));
  }

  absl::Status PushLong(const absl::StatusOr<std::uint64_t>& width) {
    ABSL_RETURN_IF_ERROR(width.status());
    return *width > 8 ? PushOpaque(width) : PushInteger(input_.Signed(*width));
  }

  // Python 2 wrote integers of more than 32 bits so.
  absl::Status PushDecimal() {
    ABSL_ASSIGN_OR_RETURN(const std::string line, input_.Line());
    std::int64_t integer = 0;
    if (absl::SimpleAtoi(line, &integer)) return PushInteger(integer);
    return absl::DataLossError("an integer is malformed");
  }

  absl::Status PushOpaque(const absl::StatusOr<std::uint64_t>& length) {
    ABSL_RETURN_IF_ERROR(length.status());
    ABSL_RETURN_IF_ERROR(input_.Skip(*length));
    return Push(opaque_);
  }

  absl::Status PushString(const absl::StatusOr<std::uint64_t>& length) {
    ABSL_RETURN_IF_ERROR(length.status());
    if (*length > kMostPickleStringBytes) return PushOpaque(length);
    ABSL_ASSIGN_OR_RETURN(const std::string_view text, input_.Bytes(*length));
    return Push(New({.kind = Kind::kString, .text = std::string(text)}));
  }

  absl::Status PushList(absl::StatusOr<Items> items) {
    ABSL_RETURN_IF_ERROR(items.status());
    return Push(New({.kind = Kind::kList, .items = *std::move(items)}));
  }

  absl::Status AddItems(const absl::StatusOr<Items>& items, bool has_keys) {
    ABSL_RETURN_IF_ERROR(items.status());
    if (!HasTop() || (has_keys && items->size() % 2 != 0)) {
      return TooFewValues();
    }
    PickleValue& target = *stack_.back();
    if (target.kind == Kind::kObject && target.items.empty()) {
      target.has_keys = has_keys;
    }
    if (target.kind != Kind::kObject &&
        target.kind != (has_keys ? Kind::kDict : Kind::kList)) {
      return absl::DataLossError("items are added to what cannot hold them");
    }
    if (target.has_keys == has_keys) {
      target.items.insert(target.items.end(), items->begin(), items->end());
    }
    return absl::OkStatus();
  }

  absl::Status PushGlobal(std::string_view module, std::string_view name) {
    copied_bytes_ += module.size() + name.size();
    return Push(
        New({.kind = Kind::kGlobal, .text = absl::StrCat(module, ".", name)}));
  }

  absl::Status PushGlobal() {
    ABSL_ASSIGN_OR_RETURN(const std::string module, input_.Line());
    ABSL_ASSIGN_OR_RETURN(const std::string name, input_.Line());
    return PushGlobal(module, name);
  }

  absl::Status PushStackGlobal() {
    ABSL_ASSIGN_OR_RETURN(const Items names, Pop(2));
    return PushGlobal(names[0]->text, names[1]->text);
  }

  absl::Status PushObject(const absl::StatusOr<Items>& call) {
    ABSL_RETURN_IF_ERROR(call.status());
    const PickleValue* callable = (*call)[0];
    const PickleValue* arguments = (*call)[1];
    // LibTorch's pickler wraps each list and dictionary to note its type.
    if (callable->text.starts_with("torch.jit._pickle.") &&
        !arguments->items.empty()) {
      const PickleValue& wrapped = *arguments->items[0];
      copied_bytes_ +=
          std::span(wrapped.items).size_bytes() + wrapped.text.size();
      return Push(New(wrapped));
    }
    if (callable->kind != Kind::kGlobal ||
        callable->text != "collections.OrderedDict") {
      return Push(New({.kind = Kind::kObject,
                       .callable = callable,
                       .arguments = arguments}));
    }
    PickleValue* dict = New({.kind = Kind::kDict, .has_keys = true});
    // Python 2 passed the entries as a list of pairs.
    if (!arguments->items.empty()) {
      for (const PickleValue* pair : arguments->items[0]->items) {
        if (pair->items.size() != 2) return TooFewValues();
        dict->items.push_back(pair->items[0]);
        dict->items.push_back(pair->items[1]);
      }
      copied_bytes_ += std::span(dict->items).size_bytes();
    }
    return Push(dict);
  }

  absl::Status PushOldStyleObject() {
    ABSL_RETURN_IF_ERROR(PopMarked().status());
    return PushObject(Items{opaque_, opaque_});
  }

  absl::Status Build() {
    ABSL_ASSIGN_OR_RETURN(const Items state, Pop(1));
    if (!HasTop()) return TooFewValues();
    PickleValue& target = *stack_.back();
    if (target.kind == Kind::kObject || target.kind == Kind::kDict) {
      target.state = state[0];
    }
    return absl::OkStatus();
  }

  absl::Status PushPersistentId() {
    ABSL_ASSIGN_OR_RETURN(const Items id, Pop(1));
    return Push(New({.kind = Kind::kPersistentId, .arguments = id[0]}));
  }

  absl::Status Remember(const absl::StatusOr<std::uint64_t>& key) {
    ABSL_RETURN_IF_ERROR(key.status());
    if (!HasTop()) return TooFewValues();
    memo_[*key] = stack_.back();
    return absl::OkStatus();
  }

  absl::Status Recall(const absl::StatusOr<std::uint64_t>& key) {
    ABSL_RETURN_IF_ERROR(key.status());
    const auto found = memo_.find(*key);
    if (found != memo_.end()) return Push(found->second);
    return absl::DataLossError("it refers to a value that it never stored");
  }

  PickleInput input_;
  std::unique_ptr<std::deque<PickleValue>> values_ =
      std::make_unique<std::deque<PickleValue>>();
  std::vector<PickleValue*> stack_;
  std::vector<std::size_t> marks_;
  absl::flat_hash_map<std::uint64_t, PickleValue*> memo_;
  std::size_t copied_bytes_ = 0;
  const PickleValue* root_ = nullptr;

  PickleValue* opaque_ = New({});
  PickleValue* none_ = New({.kind = Kind::kNone});
  PickleValue* true_ = New({.kind = Kind::kBoolean, .integer = 1});
  PickleValue* false_ = New({.kind = Kind::kBoolean, .integer = 0});
};

}  // namespace

const PickleValue* PickleValue::Find(std::string_view key) const {
  if (!has_keys) return nullptr;
  // As in Python, the last of equal keys wins.
  for (std::size_t i = items.size(); i >= 2; i -= 2) {
    const PickleValue& candidate = *items[i - 2];
    if (candidate.kind == Kind::kString && candidate.text == key) {
      return items[i - 1];
    }
  }
  return nullptr;
}

absl::StatusOr<Pickle> ReadPickle(const ReadableFile& file,
                                  std::uint64_t offset) {
  return Machine(file, offset).Run();
}

}  // namespace sconce
