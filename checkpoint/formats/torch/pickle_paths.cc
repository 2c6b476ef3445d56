#include "sconce/checkpoint/formats/torch/pickle_paths.h"

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

using Kind = PickleValue::Kind;

struct Child {
  // Null in a list.
  const PickleValue* key;
  std::size_t index;
  const PickleValue* value;
};

// A container that the walk is inside of.
struct Frame {
  const PickleValue* container;
  std::vector<Child> children;
  std::size_t next = 0;
  // The length of the path to the container, with a dot after it.
  std::size_t path_length = 0;
  std::size_t found_before = 0;
};

// Walks with a stack of its own, since the file chooses the depth.
class Walk {
 public:
  Walk(const Pickle& pickle,
       absl::FunctionRef<bool(const PickleValue&)> is_wanted)
      : is_wanted_(is_wanted),
        most_work_(kFreeWork + (kWorkPerByte * (pickle.end - pickle.begin))) {
    Visit(*pickle.root);
  }

  absl::StatusOr<std::vector<PicklePath>> Run() && {
    while (!frames_.empty()) {
      if (work_ > most_work_) {
        return absl::InvalidArgumentError(
            "its pickle repeats shared parts so often that their names pass "
            "the limit");
      }
      Frame& frame = frames_.back();
      if (frame.next < frame.children.size()) {
        const Child child = frame.children[frame.next++];
        path_.resize(frame.path_length);
        AppendName(child);
        Visit(*child.value);
        continue;
      }
      // A container with nothing wanted stays closed, however often it is met.
      if (found_.size() > frame.found_before) closed_.erase(frame.container);
      frames_.pop_back();
    }
    return std::move(found_);
  }

 private:
  // Work is counted roughly in bytes of memory touched.
  static constexpr std::uint64_t kFreeWork = std::uint64_t{16} << 20;
  static constexpr std::uint64_t kWorkPerByte = 32;
  static constexpr std::uint64_t kWorkPerPath = 256;

  void AppendName(const Child& child) {
    if (child.key != nullptr && child.key->kind == Kind::kString) {
      path_ += child.key->text;
      work_ += child.key->text.size();
    } else if (child.key != nullptr && child.key->kind == Kind::kInteger) {
      absl::StrAppend(&path_, child.key->integer);
    } else {
      absl::StrAppend(&path_, child.index);
    }
  }

  void Visit(const PickleValue& value) {
    if (is_wanted_(value)) {
      work_ += path_.size() + kWorkPerPath;
      found_.push_back({path_, &value});
      return;
    }
    if (!MayLeadOn(value) || !closed_.insert(&value).second) return;
    if (!frames_.empty()) path_ += '.';
    Frame frame = {.container = &value,
                   .path_length = path_.size(),
                   .found_before = found_.size()};
    AddItems(value, frame.children);
    if (value.kind == Kind::kObject && value.state != nullptr) {
      AddModuleState(*value.state, frame.children);
    }
    frames_.push_back(std::move(frame));
  }

  static bool MayLeadOn(const PickleValue& value) {
    return !value.items.empty() || value.state != nullptr;
  }

  void AddItems(const PickleValue& container, std::vector<Child>& children) {
    const auto& items = container.items;
    work_ += items.size() * sizeof(Child);
    const std::size_t width = container.has_keys ? 2 : 1;
    for (std::size_t i = 0; i < items.size(); i += width) {
      const PickleValue& value = *items[i + width - 1];
      if (!MayLeadOn(value) && !is_wanted_(value)) continue;
      children.push_back(
          {container.has_keys ? items[i] : nullptr, i / width, &value});
    }
  }

  void AddModuleState(const PickleValue& attributes,
                      std::vector<Child>& children) {
    work_ += attributes.items.size() * sizeof(Child);
    for (const char* group : {"_parameters", "_buffers", "_modules"}) {
      if (const PickleValue* members = attributes.Find(group)) {
        AddItems(*members, children);
      }
    }
    const PickleValue* set = attributes.Find("_non_persistent_buffers_set");
    if (set == nullptr) return;
    // Before protocol 4 a set is a call on a list.
    if (set->kind == Kind::kObject && !set->arguments->items.empty()) {
      set = set->arguments->items[0];
    }
    absl::flat_hash_set<std::string_view> unsaved;
    for (const PickleValue* name : set->items) {
      work_ += name->text.size() + sizeof(Child);
      if (work_ > most_work_) return;
      unsaved.insert(name->text);
    }
    std::erase_if(children, [&](const Child& child) {
      return child.key != nullptr && unsaved.contains(child.key->text);
    });
  }

  absl::FunctionRef<bool(const PickleValue&)> is_wanted_;
  std::uint64_t most_work_;
  std::uint64_t work_ = 0;
  std::string path_;
  std::vector<Frame> frames_;
  // Containers that the walk is inside of, or that held nothing wanted.
  absl::flat_hash_set<const PickleValue*> closed_;
  std::vector<PicklePath> found_;
};

}  // namespace

absl::StatusOr<std::vector<PicklePath>> FindPaths(
    const Pickle& pickle,
    absl::FunctionRef<bool(const PickleValue&)> is_wanted) {
  return Walk(pickle, is_wanted).Run();
}

}  // namespace sconce
