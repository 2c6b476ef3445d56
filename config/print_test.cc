#include "sconce/config/print.h"

#include <array>
#include <bit>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/util/message_differencer.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/diff.h"
#include "sconce/config/schema/value.h"
#include "sconce/config/testing/loading.h"
#include "sconce/config/validate.h"

namespace sconce {
namespace {

using ::google::protobuf::util::MessageDifferencer;

TEST(PrintTest, HasAFixedLayout) {
  EXPECT_EQ(PrintConfig(Raw(R"(flag {} name: "é\n'\"" callbacks {} callbacks {}
      model { [sconce.mlp] { dropout: 0.1 hidden: 1 hidden: 2 } width: 3 }
      kinds { doubles: [3e-4, 1e-5, 1e6, 1e15, 0.30000000000000004] })")),
            R"(name: "é\n'\""
model {
  width: 3
  [sconce.mlp] {
    hidden: [1, 2]
    dropout: 0.1
  }
}
callbacks {}
callbacks {}
kinds {
  doubles: [0.0003, 1e-05, 1000000, 1e+15, 0.30000000000000004]
}
flag {}
)");
}

// Makes valid configs with awkward values.
class RandomConfigs {
 public:
  TestConfig Next() {
    TestConfig config;
    do {
      config.Clear();
      Fill(config, 0);
      config.clear_needs();
      FillDefaults(&config);
      if (config.has_data()) config.mutable_data()->set_cache("/cache");
    } while (!ValidateConfig(config).ok());
    // Reflection can leave a map's key unset or repeated; parsing settles that.
    EXPECT_TRUE(config.ParseFromString(config.SerializeAsString()));
    return config;
  }

 private:
  void Fill(Message& message, int depth) {
    const Descriptor& type = *message.GetDescriptor();
    std::vector<const FieldDescriptor*> fields = LinkedComponents(type);
    if (!fields.empty()) fields = {fields[random_() % fields.size()]};
    for (int i = 0; i < type.field_count(); ++i)
      fields.push_back(type.field(i));
    for (const FieldDescriptor* field : fields) {
      for (auto n = random_() % (field->is_repeated() ? 3 : 2); n > 0; --n) {
        if (field->message_type() == nullptr) {
          SetScalar(message, *field, kWholeField, Value(*field));
        } else if (depth < 4) {
          Fill(MutableMessage(message, *field), depth + 1);
        }
      }
    }
  }

  Scalar Value(const FieldDescriptor& field) {
    const std::uint64_t bits = random_();
    const auto low = static_cast<std::uint32_t>(bits);
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return static_cast<std::int32_t>(low);
      case FieldDescriptor::CPPTYPE_INT64:
        return static_cast<std::int64_t>(bits);
      case FieldDescriptor::CPPTYPE_UINT32:
        return low;
      case FieldDescriptor::CPPTYPE_UINT64:
        return bits;
      case FieldDescriptor::CPPTYPE_FLOAT:
        return std::bit_cast<float>(low);
      case FieldDescriptor::CPPTYPE_DOUBLE:
        // The shift gives subnormal numbers, and the division everyday ones.
        return bits % 2 == 0
                   ? std::bit_cast<double>(bits >> (random_() % 2 * 12))
                   : low / 1e6;
      case FieldDescriptor::CPPTYPE_BOOL:
        return bits % 2 == 0;
      case FieldDescriptor::CPPTYPE_ENUM:
        return field.enum_type()->value(static_cast<int>(low % 3))->number();
      default:
        return RulesOf(field).path() ? "/a b/é:c" : Text(field);
    }
  }

  std::string Text(const FieldDescriptor& field) {
    constexpr std::array<std::string_view, 16> kParts = {
        "a",       "1",    "é", "😀", "\"",      "'",    "\\", "\r\n",
        {"\0", 1}, "\x7F", "#", "$",  "${seed}", "null", "“",  "\uFEFF"};
    std::string text;
    for (auto n = random_() % 4; n > 0; --n) {
      text += kParts[random_() % kParts.size()];
      if (field.type() == FieldDescriptor::TYPE_BYTES)
        text += static_cast<char>(random_());
    }
    return text;
  }

  std::mt19937_64 random_{1};
};

TEST(PrintTest, LoadsBackToAnEqualConfig) {
  RandomConfigs configs;
  for (int i = 0; i < 500; ++i) {
    const TestConfig config = configs.Next();
    const std::string text = PrintConfig(config);
    SCOPED_TRACE(text);
    const auto loaded = Load({text});
    ASSERT_OK(loaded);
    ASSERT_TRUE(MessageDifferencer::Equals(*loaded, config));
    ASSERT_EQ(PrintConfig(*loaded), text);
    ASSERT_TRUE(DiffConfigs(*loaded, config).empty());
    // Protobuf reads it too, but for the escape of what looks like a link.
    if (text.find("$${") == std::string::npos) {
      ASSERT_TRUE(MessageDifferencer::Equals(Raw(text), config));
    }
  }
}

TEST(PrintTest, APathInAFolderWithAnyNameLoadsBack) {
  for (const std::string name : {"caf\xe9", "a\nb\r\x1b", "'\"\\${x}",
                                 "\xff"
                                 "1"}) {
    const auto config = LoadRequest({.overrides = {"data.path=x" + name + "y"},
                                     .working_folder = "/" + name});
    ASSERT_OK(config);
    const auto again = Load({PrintConfig(*config)});
    ASSERT_OK(again);
    EXPECT_EQ(again->data().path(), absl::StrCat("/", name, "/x", name, "y"));
  }
}

TEST(PrintTest, AConfigThatGrowsPastTheLimitOfAFileLoadsBack) {
  std::string text = "kinds { doubles: [1";
  while (text.size() < 900'000) text += ",1e14";
  const auto config = Load({text + "] }"});
  ASSERT_OK(config);
  const std::string printed = PrintConfig(*config);
  ASSERT_GT(printed.size(), 2 << 20);
  const auto path = NewTestFolder() / "config.txtpb";
  WriteTestFile(path, printed);
  for (const auto& again : {Load({printed}), LoadRequest({.files = {path}})}) {
    ASSERT_OK(again);
    EXPECT_TRUE(PrintConfig(*again) == printed);
  }
}

TEST(PrintTest, WhatWouldNotLoadBackIsNotValid) {
  TestConfig config;
  config.set_name("caf\xe9");
  EXPECT_THAT(ValidateConfig(config), FailsWith(testing::HasSubstr("UTF-8")));
  config.set_name(std::string(16 << 20, 'x'));
  EXPECT_THAT(ValidateConfig(config),
              FailsWith(testing::HasSubstr("limit of 16777216")));
}

}  // namespace
}  // namespace sconce
