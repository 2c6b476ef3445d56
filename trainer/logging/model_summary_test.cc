#include "sconce/trainer/logging/model_summary.h"

#include <gtest/gtest.h>

#include <memory>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/sequential.h"

namespace sconce::internal {
namespace {

class Stacked : public Classifier {
 public:
  // The first two layers share a weight, and the last is frozen.
  Stacked() {
    const torch::nn::Linear tied(40, 40);
    const torch::nn::Linear last(40, 2);
    for (const at::Tensor& parameter : last->parameters()) {
      parameter.requires_grad_(false);
    }
    body_ =
        AddChild("body", std::make_shared<Sequential>(
                             std::make_shared<Sequential>(tied, tied), last));
  }

  at::Tensor Logits(const at::Tensor& input) override { return body_(input); }

 private:
  Child<Sequential> body_;
};

std::string Table(Model& model, bool full) {
  return FormatModelSummary(SummarizeModel(
      model, full, [&] { model.forward({{"input", at::ones({3, 40})}}); }));
}

TEST(ModelSummaryTest, OpensALoneContainerAndCountsTiedWeightsOnce) {
  Stacked model;
  EXPECT_EQ(Table(model, /*full=*/false),
            "Module    Type        Output   Parameters\n"
            "body      Sequential  [3, 2]        1,722\n"
            "  body.0  Sequential  [3, 40]       1,640\n"
            "  body.1  Linear      [3, 2]           82\n"
            "1,722 parameters: 1,640 trainable, 82 frozen; 6.9 kB");
}

TEST(ModelSummaryTest, ListsEverythingInFull) {
  Stacked model;
  model.register_parameter("scale", at::ones(5));
  model.register_module("norm", torch::nn::BatchNorm1d(100));
  EXPECT_EQ(Table(model, /*full=*/true),
            "Module        Type         Output   Parameters\n"
            "scale         Parameter    -                 5\n"
            "body          Sequential   [3, 2]        1,722\n"
            "  body.0      Sequential   [3, 40]       1,640\n"
            "    body.0.0  Linear       [3, 40]       1,640\n"
            "    body.0.1  Linear       [3, 40]       1,640\n"
            "  body.1      Linear       [3, 2]           82\n"
            "norm          BatchNorm1d  -               200\n"
            "1,927 parameters: 1,845 trainable, 82 frozen; 8.5 kB");
  EXPECT_EQ(SummarizeModel(model, /*full=*/false, [] {}).rows.size(), 3);
}

TEST(ModelSummaryTest, ShowsEachPartOfTheFirstResult) {
  Stacked model;
  const auto cell = model.AddChild("cell", torch::nn::LSTMCell(2, 4));
  const ModelSummary summary = SummarizeModel(model, /*full=*/false, [&] {
    cell(at::ones({1, 2}));
    cell(at::ones({7, 2}));
  });
  EXPECT_EQ(summary.type, "Stacked");
  EXPECT_EQ(summary.rows.back().output_shape, "[1, 4], [1, 4]");
}

}  // namespace
}  // namespace sconce::internal
