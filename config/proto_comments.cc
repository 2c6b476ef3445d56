#include "sconce/config/proto_comments.h"

namespace sconce {
namespace {

std::vector<std::string_view>& DescriptorSets() {
  static auto* const kSets = new std::vector<std::string_view>();
  return *kSets;
}

}  // namespace

bool RegisterProtoComments(std::string_view descriptor_set) {
  DescriptorSets().push_back(descriptor_set);
  return true;
}

const std::vector<std::string_view>& RegisteredProtoComments() {
  return DescriptorSets();
}

}  // namespace sconce
