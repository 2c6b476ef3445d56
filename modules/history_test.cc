#include "sconce/modules/tree/history.h"

#include <torch/torch.h>

#include <filesystem>

#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/configured_surgery.h"
#include "sconce/modules/find.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/testing/modules.h"
#include "sconce/modules/weights.h"
#include "sconce/registry/registry.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

namespace nn = torch::nn;

std::shared_ptr<Sequential> NewEncoder() {
  return std::make_shared<Sequential>(
      nn::Conv2d(nn::Conv2dOptions(1, 1, 3).stride(2)), nn::Tanh());
}

std::shared_ptr<Sequential> NewModel() {
  return std::make_shared<Sequential>(NewEncoder(), nn::Conv2d(1, 1, 1));
}

// From step 5 on, its child is a grid.
class Regrowing : public Sequential {
 public:
  using Config = RegrowingConfig;

  explicit Regrowing(const Config& /*config*/ = {})
      : Sequential(nn::Identity()) {}

  void UpdateStep(std::int64_t /*epoch*/, std::int64_t step,
                  bool /*on_load_weights*/) override {
    if (step < 5 || std::exchange(grown_, true)) return;
    OrThrow(ReplaceModule(*this, "0", std::make_shared<Grid>(GridConfig())));
  }

 private:
  bool grown_ = false;
};
SCONCE_REGISTER(Layer, Regrowing);

class HistoryTest : public ::testing::Test {
 protected:
  HistoryTest() { torch::manual_seed(1); }

  void Apply(const std::string& text) {
    OrThrow(ApplySurgery(*model_, OrThrow(ParseConfig<SurgeryConfig>(text))));
  }

  std::string Write(const TensorFile& file) {
    const std::string path = NewTestFolder() / "model.safetensors";
    OrThrow(WriteWeights(file, path));
    return path;
  }
  std::string Save(nn::Module& module) {
    return Write(WeightsOf(module, 0, 9));
  }

  bool Agree(Layer& a, Layer& b) {
    return SameState(a, b) && a.forward(input_).equal(b.forward(input_));
  }

  void ExpectLoadsAndResumes() {
    const auto loaded = NewModel();
    ASSERT_OK(LoadWeights(*loaded, Save(*model_)));
    EXPECT_TRUE(Agree(*loaded, *model_));
    // A second generation, so that history is handed on too.
    const auto resumed = NewModel();
    ASSERT_OK(internal::RestoreWeights(*resumed, WeightsOf(*loaded, 0, 9)));
    EXPECT_TRUE(Agree(*resumed, *model_));
  }

  Layer& encoder() { return dynamic_cast<Layer&>(ModuleAt(*model_, "0")); }

  const at::Tensor input_ = at::linspace(-1, 1, 81).view({1, 1, 9, 9});
  const std::shared_ptr<Sequential> model_ = NewModel();
};

TEST_F(HistoryTest, TheLastValueOfAnOptionComesBack) {
  ASSERT_OK(SetOption(encoder(), "0", "stride", {3}));
  Apply("path: '0.0' set { option: 'stride' value: 1 }");
  EXPECT_EQ(internal::HistoryOf(*model_).alterations_size(), 1);
  ExpectLoadsAndResumes();
}

TEST_F(HistoryTest, AReplacementComesBackWithLaterOptionsButNotEarlierOnes) {
  Apply("path: '0.0' set { option: 'dilation' value: 2 }");
  Apply("path: '0.0' replace { [sconce.conv2d] { kernel_size: 5 } }");
  Apply("path: '0.0' set { option: 'stride' value: 3 }");
  ExpectLoadsAndResumes();
}

TEST_F(HistoryTest, APartTakesOnlyItsOwnHistory) {
  Apply("path: '0.0' set { option: 'stride' value: 1 }");
  Apply("path: '1' replace { [sconce.identity] {} }");
  for (const std::string& weights : {Save(*model_) + ":0", Save(encoder())}) {
    const auto part = NewEncoder();
    ASSERT_OK(LoadWeights(*part, weights));
    EXPECT_TRUE(Agree(*part, encoder()));
  }
}

TEST_F(HistoryTest,
       AReplacementKeepsTheHistoryOfItsWeightsAndOutlivesTheirFile) {
  const auto donor = Build("[sconce.conv2d] {}", {1, 1});
  ASSERT_OK(SetOption(*donor, "", "stride", {2}));
  const std::string path = Save(*donor);
  Apply("path: '1' replace { weights: '" + path + "' [sconce.conv2d] {} }");
  std::filesystem::remove(path);
  EXPECT_TRUE(Agree(*donor, dynamic_cast<Layer&>(ModuleAt(*model_, "1"))));
  ExpectLoadsAndResumes();
}

TEST_F(HistoryTest, ARebuiltReplacementLoadsItsTeacher) {
  const std::string path = Save(*Build("[sconce.test.grid] { fill: 7 }"));
  Apply("path: '1' replace { [sconce.test.chain] { teacher { weights: '" +
        path + "' [sconce.test.grid] {} } } }");
  const auto loaded = NewModel();
  ASSERT_OK(LoadWeights(*loaded, Save(*model_)));
  const auto resumed = NewModel();
  ASSERT_OK(internal::RestoreWeights(*resumed, WeightsOf(*model_, 0, 9)));
  for (const auto& model : {loaded, resumed}) {
    const auto& chain = dynamic_cast<Module&>(ModuleAt(*model, "1"));
    EXPECT_EQ(GridAt(*chain.non_module("teacher"), "").cells.item<float>(), 7);
  }
}

TEST_F(HistoryTest, AReplacementByCodeIsMadeAgainByUpdateStep) {
  Apply("path: '1' replace { [sconce.test.regrowing] {} }");
  UpdateTree(model_, 0, 8);
  GridAt(*model_, "1.0").cells.detach().fill_(3);
  ExpectLoadsAndResumes();
}

TEST_F(HistoryTest, AReplacementThatNothingMakesAgainIsAnError) {
  ASSERT_OK(ReplaceModule(*model_, "0.1", nn::ReLU()));
  EXPECT_THAT(
      LoadWeights(*NewModel(), Save(*model_)),
      FailsWith(HasSubstr("0.1 had been replaced by a torch::nn::ReLUImpl")));
}

TEST_F(HistoryTest, OnlyResumingRestoresFreezingAndModes) {
  Apply("path: '0' freeze: true");
  encoder().eval();
  const auto resumed = NewModel();
  ASSERT_OK(Freeze(*resumed, "1"));
  ASSERT_OK(internal::RestoreWeights(*resumed, WeightsOf(*model_, 0, 9)));
  const internal::HistoryRecord history = internal::HistoryOf(*resumed);
  EXPECT_THAT(history.frozen(), ElementsAre("0.0.weight", "0.0.bias"));
  EXPECT_THAT(history.in_eval_mode(), ElementsAre("0", "0.0", "0.1"));

  const auto loaded = NewModel();
  ASSERT_OK(LoadWeights(*loaded, Save(*model_)));
  EXPECT_TRUE(StateDict(*loaded).at("0.0.weight").requires_grad());
  EXPECT_TRUE(ModuleAt(*loaded, "0").is_training());
}

TEST_F(HistoryTest, AStockModuleCannotTakeSurgery) {
  Apply("path: '0.0' set { option: 'stride' value: 1 }");
  EXPECT_THAT(LoadWeights(*nn::Conv2d(1, 1, 3), Save(*model_) + ":0.0"),
              FailsWith(HasSubstr("sconce::Module")));
}

TEST_F(HistoryTest, ABadHistoryIsAnError) {
  TensorFile file = WeightsOf(*model_, 0, 9);
  const auto load = [&](const std::string& history) {
    file.metadata["sconce.history"] = history;
    return LoadWeights(*NewModel(), Write(file));
  };
  EXPECT_THAT(load("alterations {"), FailsWith(HasSubstr("damaged")));
  EXPECT_THAT(load("alterations { path: '1' layer: '[acme.gone] {}' }"),
              FailsWith(HasSubstr("not linked")));
  EXPECT_THAT(load("alterations { path: '7' option: 'p' value: 1 }"),
              FailsWith(HasSubstr("no module")));
  EXPECT_THAT(load("alterations { layer: '[sconce.identity] {}' }"),
              FailsWith(HasSubstr("cannot be replaced")));
}

TEST_F(HistoryTest, AFailedLoadUndoesItsSurgery) {
  Apply("path: '0.0' set { option: 'stride' value: 1 }");
  Apply("path: '1' replace { [sconce.conv2d] { kernel_size: 3 } }");
  TensorFile file = WeightsOf(*model_, 0, 9);
  const std::string good = Write(file);
  file.tensors.Set("1.bias", at::zeros({5}));

  const auto loaded = NewModel();
  ASSERT_OK(SetOption(*loaded, "0.0", "stride", {3}));
  const at::Tensor output = loaded->forward(input_);
  const TensorFile before = WeightsOf(*loaded, 0, 0);
  EXPECT_THAT(LoadWeights(*loaded, Write(file)),
              FailsWith(HasSubstr("1.bias")));
  EXPECT_TRUE(loaded->forward(input_).equal(output));
  EXPECT_EQ(WeightsOf(*loaded, 0, 0).metadata, before.metadata);
  for (const auto& [name, tensor] : StateDict(*loaded))
    EXPECT_TRUE(tensor.is_same(before.tensors.at(name))) << name;

  ASSERT_OK(LoadWeights(*loaded, good));
  EXPECT_TRUE(Agree(*loaded, *model_));
}

}  // namespace
}  // namespace sconce::test
