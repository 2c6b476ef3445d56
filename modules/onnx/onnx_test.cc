// ONNX Runtime checks the numbers, in tools/reference/check_onnx.py.

#include "sconce/modules/onnx/onnx.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnx/checker.h>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/modules/exported/sample_entry.h"
#include "sconce/modules/onnx/sizes.h"
#include "sconce/registry/zoo.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;
using Function = std::function<at::Tensor(const at::Tensor&)>;

struct Part : Module {
  at::Tensor forward(const at::Tensor& x) { return function(x); }
  Function function;
};

class OnnxTest : public testing::Test {
 public:
  // The function runs as the module "part", on [samples, 9, 4].
  absl::StatusOr<OnnxSignature> Export(Function function,
                                       const OnnxOptions& options = {}) const {
    Module root;
    const Child<Part> part = root.AddChild("part", std::make_shared<Part>());
    part->function = std::move(function);
    const auto pass = [&](const TensorDict& batch) {
      return TensorDict{{"y", part(batch.at("x"))}};
    };
    return ExportOnnx(root, pass,
                      {{"x", at::randn({3, 9, 4})}, {"unused", at::zeros({3})}},
                      path, options);
  }

  onnx::ModelProto Written() const {
    onnx::ModelProto model;
    EXPECT_TRUE(model.ParseFromString(ReadTestFile(path)));
    return model;
  }

  std::vector<std::string> Nodes() const {
    std::vector<std::string> types;
    for (const onnx::ModelProto model = Written();
         const onnx::NodeProto& node : model.graph().node())
      types.push_back(node.op_type());
    return types;
  }

  std::filesystem::path path = NewTestFolder() / "net.onnx";
};

TEST_F(OnnxTest, EveryEntryOfTheZooExportsUnlessItsDataDecidesWhatRuns) {
  for (const std::string& name : Zoo::Global().names()) {
    const ZooEntry& entry = *OrThrow(Zoo::Global().Find(name));
    const auto model = entry.build();
    TensorDict example;
    for (const auto& [key, tensor] : entry.make_batch()) {
      if (key != "target") example.Set(key, tensor);
    }
    const auto result = ExportOnnx(
        *model,
        [&](const TensorDict& batch) {
          return entry.transform(entry.forward(*model, batch));
        },
        example, path);
    if (entry.attributes.has_control_flow) {
      EXPECT_THAT(result, FailsWith(HasSubstr("the inputs' values decide")))
          << name;
    } else {
      ASSERT_OK(result) << name;
      EXPECT_THAT(result->inputs[0], HasSubstr("[batch")) << name;
    }
    EXPECT_TRUE(model->is_training());
  }
}

TEST_F(OnnxTest, AnExportedModelKeepsItsWeightsNames) {
  const ZooEntry entry =
      internal::exported::SampleEntry("modules/exported/testdata/digits.pt2");
  const auto model = entry.build();
  ASSERT_OK(ExportOnnx(dynamic_cast<Model&>(*model), entry.make_batch(), path));
  std::vector<std::string> names;
  for (const onnx::ModelProto written = Written();
       const onnx::TensorProto& tensor : written.graph().initializer())
    names.push_back(tensor.name());
  EXPECT_THAT(names, IsSupersetOf(model->named_parameters().keys()));
}

TEST_F(OnnxTest, SizesThatTheCodeReadsStayFree) {
  const auto signature = OrThrow(Export(
      [](const at::Tensor& x) {
        return x.reshape({x.size(0) * x.size(1), 4}).slice(0, 1) / x.size(1);
      },
      {.metadata = {{"a", "b"}}}));
  EXPECT_THAT(signature.inputs, ElementsAre("x: float [batch, length, 4]"));
  EXPECT_THAT(signature.outputs, ElementsAre("y: float [y_0, 4]"));
  EXPECT_THAT(Nodes(), Contains("Shape"));
  EXPECT_EQ(Written().metadata_props(0).value(), "b");
}

TEST_F(OnnxTest, AWriteToAViewReachesItsBase) {
  ASSERT_OK(Export([](const at::Tensor& x) {
    at::Tensor y = x.clone();
    y.select(2, 1).relu_();
    return y;
  }));
  EXPECT_THAT(Nodes(), IsSupersetOf({"Relu", "ScatterElements"}));
}

TEST_F(OnnxTest, WhatHasNoMappingMayBeAConstantOrUnused) {
  ASSERT_OK(Export([](const at::Tensor& x) {
    x.digamma();
    return x * at::arange(1.0, 5.0).digamma();
  }));
  EXPECT_THAT(Nodes(), AllOf(Contains("Mul"), Not(Contains("Range"))));
}

TEST_F(OnnxTest, ALoopOverStepsFixesTheLength) {
  const auto signature = OrThrow(Export([](const at::Tensor& x) {
    at::Tensor state = x.select(1, 0);
    for (int i = 1; i < x.size(1); ++i) state = (state + x.select(1, i)).tanh();
    return state;
  }));
  EXPECT_THAT(signature.inputs, ElementsAre("x: float [batch, 9, 4]"));
}

TEST_F(OnnxTest, NoGraphIsRightOnlyForTheExample) {
  const at::Tensor calls = at::zeros({});
  const std::vector<std::pair<const char*, Function>> cases = {
      {"aten::digamma in part: this operator has no",
       [](const at::Tensor& x) { return x.digamma(); }},
      {"aten::item in part: the inputs' values",
       [](const at::Tensor& x) {
         return x.sum().item<float>() < 1e9 ? x : -x;
       }},
      {"aten::index in part: the inputs' values",
       [](const at::Tensor& x) { return x.index({x < 1e9}); }},
      {"in part: the pass runs other operators",
       [](const at::Tensor& x) { return x.size(0) > 3 ? x.relu() : x.abs(); }},
      {"in part: it takes a number that changes",
       [](const at::Tensor& x) { return x * std::sqrt(x.size(0)); }},
      {"in part: it takes a number that changes",
       [](const at::Tensor& x) { return x + *x.const_data_ptr<float>(); }},
      {"aten::randn_like in part differs",
       [](const at::Tensor& x) { return x + at::randn_like(x); }},
      {"differs from pass to pass",
       [&](const at::Tensor& x) { return x + calls.add_(0.5); }},
      {"written without an operator", [](const at::Tensor& x) {
         at::Tensor y = at::zeros_like(x);
         *y.mutable_data_ptr<float>() = *x.const_data_ptr<float>();
         return y;
       }}};
  for (const auto& [message, function] : cases)
    EXPECT_THAT(Export(function), FailsWith(HasSubstr(message)));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(OnnxTest, LargeWeightsGoToASecondFile) {
  const at::Tensor weight = at::randn({4, 300});
  ASSERT_OK(Export([&](const at::Tensor& x) { return x.matmul(weight); },
                   {.most_inline_bytes = 100}));
  EXPECT_EQ(ReadTestFile(path.string() + ".data"),
            std::string_view(static_cast<const char*>(weight.const_data_ptr()),
                             weight.nbytes()));
  EXPECT_NO_THROW(onnx::checker::check_model(path.string()));
}

TEST(OnnxSizesTest, OnlyAFormulaThatFitsEveryTraceCounts) {
  internal::to_onnx::Graph graph;
  internal::to_onnx::Sizes sizes(graph);
  sizes.Offer({"x"}, 0, {2, 3, 2, 5, 4});
  sizes.Offer({"x"}, 1, {9, 8, 7, 3, 2});
  EXPECT_TRUE(sizes.Find({17, 15, 13, 5, 3}).has_value());
  EXPECT_TRUE(sizes.Find({162, 192, 98, 45, 16}).has_value());
  EXPECT_FALSE(sizes.Find({4, 4, 3, 1, 1}).has_value());
  EXPECT_FALSE(sizes.Find({8, 8, 7, 3, 2}).has_value());
}

}  // namespace
}  // namespace sconce
