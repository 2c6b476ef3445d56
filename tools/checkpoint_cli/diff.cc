#include "sconce/tools/checkpoint_cli/diff.h"

#include <cstdint>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/tools/checkpoint_cli/text.h"
#include "sconce/tools/checkpoint_cli/values.h"

namespace sconce {
namespace {

using Metadata = std::map<std::string, std::string>;

// Empty if they agree.
std::string Difference(const at::Tensor& a, const at::Tensor& b,
                       const CheckpointCommand& command) {
  if (a.sizes() != b.sizes()) {
    return absl::StrCat("the shapes are ", ShapeText(a.sizes()), " and ",
                        ShapeText(b.sizes()));
  }
  std::string text;
  if (a.dtype() != b.dtype() && command.atol == 0 && command.rtol == 0) {
    text = absl::StrCat("the types are ", TypeName(a.scalar_type()), " and ",
                        TypeName(b.scalar_type()));
  }
  const auto [count, largest] = CompareValues(a, b, command.atol, command.rtol);
  if (count > 0) {
    absl::StrAppend(&text, text.empty() ? "" : "; ", count, " of ",
                    Counted(a.numel(), "value"),
                    count == 1 ? " differs" : " differ", ", by up to ",
                    largest);
  }
  return text;
}

std::string ValueText(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "none" : Quoted(found->second);
}

// Returns whether they are equal.
bool DiffMetadata(const Metadata& a, const Metadata& b, std::ostream& out) {
  Metadata both = a;
  both.insert(b.begin(), b.end());
  for (const auto& [key, value] : both) {
    if (a.contains(key) && b.contains(key) && b.at(key) == value) continue;
    out << "metadata " << Printable(key) << ": " << ValueText(a, key) << " and "
        << ValueText(b, key) << '\n';
  }
  return a == b;
}

}  // namespace

bool Diff(const ToolInput& a, const ToolInput& b,
          const CheckpointCommand& command, std::ostream& out) {
  std::uint64_t names = a.content.tensors.size();
  std::uint64_t different = 0;
  const auto report = [&](const std::string& name, const std::string& text) {
    if (text.empty()) return;
    out << Printable(name) << ": " << text << '\n';
    ++different;
  };
  for (const auto& [name, tensor] : a.content.tensors) {
    const at::Tensor* other = b.content.tensors.Find(name);
    report(name, other == nullptr ? "only in " + a.path.string()
                                  : Difference(tensor, *other, command));
  }
  for (const auto& [name, tensor] : b.content.tensors) {
    if (a.content.tensors.contains(name)) continue;
    report(name, "only in " + b.path.string());
    ++names;
  }
  const bool metadata_agrees =
      !command.all || DiffMetadata(a.content.metadata, b.content.metadata, out);
  if (different == 0 && metadata_agrees) {
    out << "equal: " << Counted(names, "tensor") << '\n';
    return true;
  }
  out << "different: " << different << " of " << Counted(names, "tensor")
      << (metadata_agrees ? "\n" : ", and the metadata\n");
  return false;
}

}  // namespace sconce
