// Compares docs/options.md with the protos. To write it again:
//
//   UPDATE_GOLDEN=1 ./bazelw run //tools/dev:option_reference_test

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/help.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

constexpr char kPage[] = "docs/options.md";

constexpr char kIntroduction[] = R"(# Option reference

Every field of a config, as `train --help=PATH` prints it. This page is generated from the protos by
`UPDATE_GOLDEN=1 ./bazelw run //tools/dev:option_reference_test`. A message that is used in several places stands
once, under its first path.
)";

class Writer {
 public:
  void Describe(const Descriptor& type, const std::string& path, int depth) {
    if (!described_.insert(&type).second) return;
    const auto& prototype =
        *google::protobuf::MessageFactory::generated_factory()->GetPrototype(
            &type);
    absl::StrAppend(&text, depth <= 1 ? "\n## " : "\n### ",
                    path.empty() ? "The top level" : path, "\n\n```text\n",
                    OrThrow(ConfigHelp(prototype, "")), "```\n");
    std::vector<const FieldDescriptor*> fields;
    type.file()->pool()->FindAllExtensions(&type, &fields);
    std::ranges::sort(fields, {}, &FieldDescriptor::name);
    for (int i = 0; i < type.field_count(); ++i)
      fields.push_back(type.field(i));
    for (const FieldDescriptor* field : fields) {
      if (field->message_type() == nullptr) continue;
      Describe(*field->message_type(),
               absl::StrCat(path, path.empty() ? "" : ".", field->name()),
               depth + 1);
    }
  }

  std::string text = kIntroduction;

 private:
  std::set<const Descriptor*> described_;
};

TEST(OptionReferenceTest, ThePageIsCurrent) {
  Writer writer;
  writer.Describe(*ExperimentConfig::descriptor(), "", 0);
  const char* const workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  if (workspace != nullptr && std::getenv("UPDATE_GOLDEN") != nullptr) {
    WriteTestFile(std::filesystem::path(workspace) / kPage, writer.text);
  } else {
    EXPECT_EQ(writer.text, ReadTestFile(kPage));
  }
}

}  // namespace
}  // namespace sconce
