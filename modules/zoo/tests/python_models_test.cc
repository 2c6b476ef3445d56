// Compares each family with what Python computed from the same weights. Every
// folder in testdata/ is a case, and the README there says what it holds.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "google/protobuf/descriptor.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/model.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

constexpr char kFolder[] = "modules/zoo/tests/testdata";
// The error allowed, as a share of the largest logit or of a tensor's norm.
constexpr double kTolerance = 2e-4;

std::vector<std::string> Cases() {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(kFolder)) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

TensorFile ExpectedOf(const std::string& name) {
  return OrThrow(ReadWeights(fs::path(kFolder) / name / "expected.safetensors",
                             {.verbatim = true}));
}

ModelConfig ConfigOf(const TensorFile& expected) {
  return OrThrow(ParseConfig<ModelConfig>(expected.metadata.at("config")));
}

// A transformer's config has all of its sizes, and the others need their
// data's.
DataSpec DataOf(const TensorFile& expected) {
  if (!expected.metadata.contains("num_classes")) return {};
  const at::Tensor& input = expected.tensors.at("plain/batch/input");
  return {
      .input_shape = input.sizes().slice(1).vec(),
      .num_classes = std::stoll(expected.metadata.at("num_classes")),
      .vocabulary_size = std::stoll(expected.metadata.at("vocabulary_size"))};
}

// Skips the places where `expected` is NaN.
void ExpectClose(const at::Tensor& found, const at::Tensor& expected,
                 const char* name) {
  ASSERT_EQ(found.sizes(), expected.sizes()) << name;
  const at::Tensor errors = (found - expected).masked_fill(expected.isnan(), 0);
  EXPECT_LE(errors.abs().max().item<double>(),
            kTolerance * expected.nan_to_num().abs().max().item<double>())
      << name;
}

// `expected` has a row for each of `names`: the tensor's norm, and its sum with
// weights that scramble it, so that a value in the wrong place shows.
void ExpectSummaries(const TensorDict& found, const std::string& names,
                     const at::Tensor& expected) {
  // Some gradients are only rounding errors, such as that of a key's bias.
  const double floor = 2e-6 * expected.select(1, 0).max().item<double>();
  std::int64_t row = 0;
  for (const auto name : absl::StrSplit(names, ' ')) {
    const at::Tensor values = found.at(name).to(at::kDouble).flatten();
    const at::Tensor weights =
        at::arange(1, values.numel() + 1, at::kDouble).square().sin();
    const auto norm = expected[row][0].item<double>();
    const double allowed = kTolerance * norm + floor;
    EXPECT_NEAR(values.norm().item<double>(), norm, allowed) << name;
    EXPECT_NEAR(values.dot(weights).item<double>(),
                expected[row][1].item<double>(), allowed)
        << name;
    ++row;
  }
  EXPECT_EQ(row, expected.size(0));
}

class PythonModel : public ::testing::TestWithParam<std::string> {
 protected:
  void Compare(const std::string& run, bool fast_kernels) const {
    const TensorDict expected = file_.tensors.Under(run + "/");
    ModelConfig config = ConfigOf(file_);
    config.set_weights((fs::path(kFolder) / GetParam()).string());
    const auto model = OrThrow(BuildModule<Model>(config, DataOf(file_)));
    model->train(run == "training");

    const internal::FastKernels kernels(fast_kernels);
    const TensorDict batch = expected.Under("batch/");
    const TensorDict outputs = model->forward(batch);
    const at::Tensor loss = model->ComputeLoss(batch, outputs).value;
    loss.backward();

    ExpectClose(outputs.at("logits"), expected.at("logits"), "logits");
    ExpectClose(loss, expected.at("loss"), "loss");
    TensorDict gradients;
    for (const auto& [name, parameter] : FindParameters(*model)) {
      if (parameter.grad().defined()) gradients.Set(name, parameter.grad());
    }
    ExpectSummaries(gradients, file_.metadata.at("gradients"),
                    expected.at("gradients"));
    if (model->is_training()) {
      ExpectSummaries(FindBuffers(*model), file_.metadata.at("buffers"),
                      expected.at("buffers"));
    }
  }

  const TensorFile file_ = ExpectedOf(GetParam());
};

TEST_P(PythonModel, HasTheSameLogitsLossAndGradients) {
  std::set<std::string> runs;
  for (const std::string& name : file_.tensors.names())
    runs.insert(name.substr(0, name.find('/')));
  ASSERT_THAT(runs, ::testing::Contains("plain"));
  for (const std::string& run : runs) {
    for (const bool fast_kernels : {false, true}) {
      SCOPED_TRACE(run + (fast_kernels ? ", with fast kernels" : ""));
      Compare(run, fast_kernels);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Zoo, PythonModel, ::testing::ValuesIn(Cases()),
                         [](const auto& test) { return test.param; });

TEST(PythonModels, CoverEveryFamily) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  google::protobuf::DescriptorPool::generated_pool()->FindAllExtensions(
      ModelConfig::descriptor(), &fields);
  std::set<std::string> missing;
  for (const auto* family : fields) missing.emplace(family->name());
  for (const std::string& name : Cases()) {
    ModelConfig::GetReflection()->ListFields(ConfigOf(ExpectedOf(name)),
                                             &fields);
    for (const auto* family : fields)
      missing.erase(std::string(family->name()));
  }
  // The first exists only to test the trainer, and the others have fixtures of
  // their own.
  EXPECT_THAT(missing,
              ::testing::ElementsAre("awkward", "exported", "pretrained"));
}

}  // namespace
}  // namespace sconce
