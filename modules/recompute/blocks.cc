#include "sconce/modules/recompute/blocks.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "sconce/base/status.h"
#include "sconce/modules/tree/module_records.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/modules/tree/tree.h"

namespace sconce::internal {
namespace {

Slots SlotsOf(torch::nn::Module& model) {
  Slots slots;
  for (const NamedNode& member : ListTree(AsTreeNode(model))) {
    const ModuleRecords* const records = RecordsOf(member.node.module);
    if (records == nullptr || member.in_non_module) continue;
    for (const auto& [name, slot] : records->slots)
      slots[JoinPath(member.path, name)] = slot;
  }
  return slots;
}

bool IsNumberedBlock(const ChildSlot& slot) {
  return std::ranges::all_of(slot.name, absl::ascii_isdigit) &&
         !slot.module->children().empty();
}

}  // namespace

Slots FindBlocks(torch::nn::Module& model,
                 const std::vector<std::string>& patterns,
                 std::string_view option) {
  Slots blocks = SlotsOf(model);
  std::vector<std::string> paths;
  for (const auto& [path, slot] : blocks) paths.push_back(path);
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(paths, std::bind_front(MatchesPath, pattern)))
      OrThrow(
          WithContext(NoMatchError("child", pattern, paths), "trainer.blocks"));
  }
  std::erase_if(blocks, [&](const auto& named) {
    return patterns.empty()
               ? !IsNumberedBlock(*named.second)
               : std::ranges::none_of(patterns, [&](const std::string& one) {
                   return MatchesPath(one, named.first);
                 });
  });
  TORCH_CHECK(!blocks.empty(), option,
              ": the model has no numbered blocks; name others in "
              "trainer.blocks, as in [\"layers.*\"], which must have been "
              "added with AddChild");
  Slots outermost;
  std::string outer;
  for (const auto& [path, slot] : blocks) {
    if (!outer.empty() && path.starts_with(outer)) continue;
    outer = path + ".";
    outermost[path] = slot;
  }
  return outermost;
}

}  // namespace sconce::internal
