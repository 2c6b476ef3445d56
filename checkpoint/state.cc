#include "sconce/checkpoint/state.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce {
namespace {

constexpr std::size_t kNamesInMessage = 5;

std::string Context(std::string_view name) {
  return absl::StrCat("state \"", name, "\"");
}

std::string Abridge(std::span<const std::string> names) {
  const std::size_t shown = std::min(names.size(), kNamesInMessage);
  std::string text = absl::StrJoin(names.first(shown), ", ");
  if (shown < names.size()) {
    absl::StrAppend(&text, " and ", names.size() - shown, " more");
  }
  return text;
}

absl::Status CheckStrictly(const LoadReport& report) {
  std::vector<std::string> causes;
  if (!report.missed.empty()) {
    causes.push_back("lacks " + Abridge(report.missed));
  }
  if (!report.skipped.empty()) {
    causes.push_back("has the unknown " + Abridge(report.skipped));
  }
  if (causes.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the saved state ", absl::StrJoin(causes, "; it ")));
}

// The tensor that a variable should hold: `current` with new data, if it is
// being trained.
at::Tensor KeepIfTrained(const at::Tensor& current, const at::Tensor& value) {
  if (!current.defined() || !value.defined() || !current.is_leaf() ||
      !current.requires_grad() || !value.requires_grad()) {
    return value;
  }
  if (current.sizes() != value.sizes()) current.mutable_grad().reset();
  current.set_data(value.detach());
  return current;
}

}  // namespace

struct StateRegistry::Table {
  // A decoded value that is ready for its variable.
  struct Change {
    std::string name;
    const Entry* entry = nullptr;
    Assignment assign;
  };

  // By their names within the scope.
  std::map<std::string, const Entry*> Under(std::string_view prefix) const {
    std::map<std::string, const Entry*> found;
    for (const auto& [name, entry] : entries) {
      if (name.starts_with(prefix)) found[name.substr(prefix.size())] = &entry;
    }
    return found;
  }

  // Applies all of them or none.
  static absl::Status Apply(std::vector<Change> changes) {
    std::ranges::stable_partition(
        changes, [](const Change& change) { return change.entry->may_refuse; });
    std::vector<Assignment> undo;
    for (std::size_t i = 0; i < changes.size(); ++i) {
      const Change& change = changes[i];
      const absl::Status applied = CatchAsStatus([&] {
        Assignment back;
        if (i + 1 < changes.size() && changes[i + 1].entry->may_refuse) {
          TensorFile former;
          change.entry->encode(change.name, former);
          back = change.entry->decode({former, change.name});
        }
        change.assign();
        if (back) undo.push_back(std::move(back));
      });
      if (applied.ok()) continue;
      // A `set` that refuses its own former value leaves nothing to try.
      for (; !undo.empty(); undo.pop_back()) {
        CatchAsStatus(undo.back()).IgnoreError();
      }
      return WithContext(applied, Context(change.name));
    }
    return absl::OkStatus();
  }

  std::map<std::string, Entry> entries;
  absl::Status mistake;
};

StateRegistry::StateRegistry() : table_(std::make_shared<Table>()) {}

StateRegistry StateRegistry::Scope(std::string_view prefix) const {
  StateRegistry scope = *this;
  if (!prefix.empty()) absl::StrAppend(&scope.prefix_, prefix, "/");
  return scope;
}

void StateRegistry::Assign(at::Tensor& variable, at::Tensor& value) {
  variable = KeepIfTrained(variable, value);
}

void StateRegistry::Assign(TensorDict& variable, TensorDict& value) {
  value.Transform([&](const std::string& key, const at::Tensor& tensor) {
    const at::Tensor* current = variable.Find(key);
    return current == nullptr ? tensor : KeepIfTrained(*current, tensor);
  });
  variable = std::move(value);
}

void StateRegistry::Assign(std::vector<at::Tensor>& variable,
                           std::vector<at::Tensor>& value) {
  variable.resize(value.size());
  for (std::size_t i = 0; i < value.size(); ++i) Assign(variable[i], value[i]);
}

void StateRegistry::AddEntry(std::string_view name, Entry entry) {
  const std::string whole_name = absl::StrCat(prefix_, name);
  if (name.empty() || whole_name.find('[') != std::string::npos) {
    Reject(name, "a name cannot be empty or have a '[' in it");
  } else if (!table_->entries.emplace(whole_name, std::move(entry)).second) {
    Reject(name, "added twice");
  }
}

void StateRegistry::Reject(std::string_view name, std::string_view cause) {
  table_->mistake.Update(WithContext(absl::InvalidArgumentError(cause),
                                     Context(absl::StrCat(prefix_, name))));
}

absl::Status StateRegistry::status() const {
  ABSL_RETURN_IF_ERROR(table_->mistake);
  for (const auto& [name, entry] : table_->entries) {
    ABSL_RETURN_IF_ERROR(WithContext(entry.check(), Context(name)));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorFile> StateRegistry::Capture() const {
  ABSL_RETURN_IF_ERROR(status());
  TensorFile file;
  for (const auto& named : table_->Under(prefix_)) {
    ABSL_RETURN_IF_ERROR(WithContext(
        CatchAsStatus([&] { named.second->encode(named.first, file); }),
        Context(named.first)));
  }
  return file;
}

absl::StatusOr<LoadReport> StateRegistry::Restore(const TensorFile& file,
                                                  Strictness strictness) {
  ABSL_RETURN_IF_ERROR(status());
  const auto entries = table_->Under(prefix_);
  const std::vector<std::string> saved = state_internal::ValueNames(file);
  LoadReport report;
  for (const std::string& name : saved) {
    (entries.contains(name) ? report.loaded : report.skipped).push_back(name);
  }
  for (const auto& [name, entry] : entries) {
    if (!std::ranges::binary_search(saved, name)) report.missed.push_back(name);
  }
  if (strictness == Strictness::kStrict) {
    ABSL_RETURN_IF_ERROR(CheckStrictly(report));
  }
  std::vector<Table::Change> changes;
  for (const std::string& name : report.loaded) {
    const Entry* entry = entries.at(name);
    ABSL_ASSIGN_OR_RETURN(
        Assignment assign, CatchAsStatus([&] {
          return absl::StatusOr<Assignment>(entry->decode({file, name}));
        }));
    changes.push_back({name, entry, std::move(assign)});
  }
  ABSL_RETURN_IF_ERROR(Table::Apply(std::move(changes)));
  return report;
}

}  // namespace sconce
