// Reading TorchScript archives. LibTorch writes those that C++ can, and
// //checkpoint/tests has those that only Python can.

#include <torch/nn.h>
#include <torch/optim.h>
#include <torch/serialize.h>

#include <cstddef>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"
#include "sconce/checkpoint/testing/pickler.h"
#include "sconce/checkpoint/testing/tensor_files.h"

namespace sconce {
namespace {

namespace nn = torch::nn;
using absl::StrCat;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using torch::serialize::OutputArchive;

template <typename Value>
std::string Saved(const Value& value) {
  std::ostringstream out;
  torch::save(value, out);
  return out.str();
}

std::string BytesOf(OutputArchive& archive) {
  std::ostringstream out;
  archive.save_to(out);
  return out.str();
}

TensorDict Read(std::string_view bytes, const ReadOptions& options = {}) {
  return OrThrow(ReadBytes(bytes, options)).tensors;
}

TEST(TorchSaveInCppTest, GivesAModulesParametersAndBuffersByTheirNames) {
  const auto net = std::make_shared<nn::Module>();
  const nn::Linear first(nn::LinearOptions(2, 3).bias(false));
  const nn::BatchNorm1d norm(3);
  const at::Tensor mask = net->register_buffer("a \"mask\"", at::rand({2}));
  net->register_parameter("tied", first->weight);
  net->register_module("model", nn::Sequential(first, nn::ReLU(), norm));
  net->register_module("again", first);
  const std::string bytes = Saved(net);
  const TensorDict tensors = Read(bytes);
  ExpectSameTensors(tensors,
                    {{"tied", first->weight},
                     {"a \"mask\"", mask},
                     {"model.0.weight", first->weight},
                     {"model.2.weight", norm->weight},
                     {"model.2.bias", norm->bias},
                     {"model.2.running_mean", norm->running_mean},
                     {"model.2.running_var", norm->running_var},
                     {"model.2.num_batches_tracked", norm->num_batches_tracked},
                     {"again.weight", first->weight}});
  EXPECT_TRUE(tensors.at("tied").is_alias_of(tensors.at("again.weight")));
  ExpectSameTensors(Read(bytes, {.prefix = "model.0."}),
                    {{"weight", first->weight}});
  EXPECT_THAT(Read(Saved(nn::ReLU())).names(), IsEmpty());
}

TEST(TorchSaveInCppTest, NumbersTensorsOfEveryTypeAndView) {
  const at::Tensor base = at::rand({3, 4});
  ExpectSameTensors(Read(Saved(base)), {{"0", base}});
  std::vector<at::Tensor> list = {base.t(), base[1].slice(0, 1, 4, 2),
                                  at::zeros({0, 2}),
                                  at::rand({2}, at::kComplexFloat).conj()};
  for (const auto& [name, tensor] : EveryType()) list.push_back(tensor);
  TensorDict expected;
  for (const at::Tensor& tensor : list) {
    expected.Set(StrCat(expected.size()), tensor);
  }
  ExpectSameTensors(Read(Saved(list)), expected);
}

TEST(TorchSaveInCppTest, ReadsWhatPickleSaveWrites) {
  const at::Tensor w = at::rand({2});
  c10::Dict<std::string, std::vector<at::Tensor>> dict;
  dict.insert("w", std::vector<at::Tensor>{w});
  const std::vector<char> bytes = torch::pickle_save(dict);
  ExpectSameTensors(Read({bytes.data(), bytes.size()}), {{"w.0", w}});
}

TEST(TorchSaveInCppTest, AnOptimizersStateIsNoWeights) {
  nn::Linear net(2, 1);
  torch::optim::Adam adam(net->parameters());
  net(at::ones({2})).sum().backward();
  adam.step();
  ExpectRefused(Saved(adam), "torch::optim optimizer, and no weights");
  const TensorDict weights = {{"weight", net->weight}, {"bias", net->bias}};

  OutputArchive flat;
  net->save(flat);
  adam.save(flat);
  ExpectSameTensors(Read(BytesOf(flat)), weights);

  OutputArchive model;
  OutputArchive optimizer;
  OutputArchive nested;
  net->save(model);
  adam.save(optimizer);
  nested.write("model", model);
  nested.write("optimizer", optimizer);
  nested.write("epoch", at::ones({}));
  ExpectSameTensors(Read(BytesOf(nested)), weights);
}

TEST(TorchSaveInCppTest, RefusesATruncatedFileAndASparseTensor) {
  const std::string bytes = Saved(nn::Linear(2, 1));
  ExpectRefused(bytes.substr(0, bytes.size() / 2), "truncated");
  ExpectRefused(Saved(at::eye(2).to_sparse()), "\"0\": it is sparse");
}

class TorchScriptTest : public ::testing::Test, protected TestPickler {
 protected:
  TorchScriptTest() : TestPickler(2, /*is_legacy=*/false) {}

  static constexpr char kCode[] = R"(class Net(Module):
  __parameters__ = ["w", ]
  __buffers__ = []
class Box(Module):
  __parameters__ = []
  __buffers__ = []
class Early(Module):
  __parameters__ = []
class Own(Module):
  __parameters__ = ["w", ]
  __buffers__ = []
  def __setstate__(self: __torch__.Own,
)";

  std::string Archive(std::string_view value, std::string_view code = kCode,
                      Entries entries = {}) const {
    entries.emplace_back("m/data.pkl", Pickle(value));
    entries.emplace_back("m/data/0", CountingFloats(6));
    entries.emplace_back("m/constants.pkl", Pickle(")"));
    entries.emplace_back("m/code/__torch__.py", code);
    return Zip(entries);
  }

  std::string Module(std::string_view name, const Entries& attributes) const {
    return Object("__torch__", name, attributes);
  }
  std::string On(std::string_view device) const {
    return Tensor(Storage(0, 6, "FloatStorage", device), 0, {6}, {1});
  }

  const std::string w_ = On("cpu");
  const std::string net_ = Module("Net", {{"w", w_}});
};

TEST_F(TorchScriptTest, ReadsTensorsFromAGpuOntoTheCpu) {
  const TensorDict tensors =
      Read(Archive(Module("Net", {{"w", On("cuda:1")}})));
  ExpectSameTensors(tensors, {{"w", at::arange(6, at::kFloat)}});
  EXPECT_TRUE(tensors.at("w").is_cpu());
  ExpectRefused(Archive(Module("Net", {{"w", On("meta")}})), "a meta tensor");
}

TEST_F(TorchScriptTest, AnUnlistedTensorIsABufferOnlyInEarlyVersions) {
  EXPECT_THAT(
      Read(Archive(
               Module("Box", {{"x", w_}, {"a", Module("Early", {{"x", w_}})}})))
          .names(),
      ElementsAre("a.x"));
}

TEST_F(TorchScriptTest, AModuleThatNeedsItsCodeMattersOnlyIfItIsWanted) {
  const std::string own = Module("Own", {{"w", w_}});
  ExpectRefused(Archive(own), "\"__torch__.Own\" has a __setstate__");
  const std::string both = Archive(Module("Box", {{"a", net_}, {"b", own}}));
  ExpectRefused(both, "\"b\": its class \"__torch__.Own\" has a __setstate__");
  EXPECT_THAT(Read(both, {.prefix = "a."}).names(), ElementsAre("w"));
}

TEST_F(TorchScriptTest, ConstantsAreRefusedOnlyWhereTheyWereWeights) {
  const Entries constants = {{"m/constants/0", CountingFloats(1)}};
  ExpectRefused(Archive(net_, kCode, constants), "is a frozen");
  ExpectRefused(
      Archive(Module("Box", {{"training", "\x88"}}), kCode, constants),
      "traced function");
  EXPECT_THAT(Read(Archive(Module("Net", {{"w", w_}, {"training", "\x88"}}),
                           kCode, constants))
                  .names(),
              ElementsAre("w"));
}

TEST_F(TorchScriptTest, AnArchiveThatContradictsItselfIsRefused) {
  ExpectRefused(Archive(w_), "without a module");
  ExpectRefused(Archive(Module("Box", {{"a", Module("Lost", {})}})),
                "the code of its class \"__torch__.Lost\" is missing");
  for (const std::string& module :
       {Module("Net", {}), Module("Net", {{"w", Int(1)}}),
        Call("__torch__", "Net", "")}) {
    ExpectRefused(Archive(module), "does not match its class");
  }
  ExpectRefused(Archive(net_, "class Net(Module):\n  __parameters__ = [\"w"),
                "is malformed");
}

TEST_F(TorchScriptTest, DepthAndCyclesNeedNoStack) {
  constexpr int kDepth = 20'000;
  const std::string open = StrCat(Global("__torch__", "Box"), ")\x81");
  std::string deep;
  for (int i = 0; i < kDepth; ++i) deep += StrCat(open, "}", Text("a"));
  deep += net_;
  for (int i = 0; i < kDepth; ++i) deep += "sb";
  EXPECT_EQ(Read(Archive(deep)).names().at(0).size(), (2 * kDepth) + 1);
  const std::string cycle =
      StrCat(open, "q\x01", Dict({{"self", "h\x01"}, {"a", net_}}), "b");
  EXPECT_THAT(Read(Archive(cycle)).names(), ElementsAre("a.w"));
}

TEST_F(TorchScriptTest, SharedPartsCannotMultiplyTheWork) {
  std::string doubled = net_;
  for (int i = 0; i < 80; ++i) {
    doubled += "q\x01";
    doubled = Module("Box", {{"a", doubled}, {"b", "h\x01"}});
  }
  ExpectRefused(Archive(doubled), "repeats shared parts");

  std::string sharing = Dict({{std::string(60'000, 'x'), "N"}}) + "q\x01";
  for (int i = 0; i < 1000; ++i) {
    sharing += StrCat(Global("__torch__", "Box"), ")\x81h\x01", "b");
  }
  ExpectRefused(Archive(sharing), "repeats shared parts");
}

TEST_F(TorchScriptTest, TooMuchCodeIsRefusedUnread) {
  // The directory's last entry now claims to inflate to 200 MB.
  std::string archive = Archive(net_, std::string(200'000, ' '));
  const std::size_t entry = archive.rfind("PK\x01\x02");
  archive.replace(entry + 10, 2, LittleEndian(8, 2));
  archive.replace(entry + 24, 4, LittleEndian(200'000'000, 4));
  ExpectRefused(archive, "its code takes more than the limit of 100000000");
}

}  // namespace
}  // namespace sconce
