#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/modules/model.h"
#include "sconce/modules/module.pb.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/npy.h"
#include "sconce/trainer/data/arrays/rows.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/testing/data.h"

namespace sconce::internal {
namespace {

using std::string_literals::operator""s;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Members = std::map<std::string, std::string>;

std::string Npy(const at::Tensor& tensor, bool big_endian = false,
                bool fortran = false) {
  std::vector<std::int64_t> order;
  for (int i = 0; i < tensor.dim(); ++i) {
    order.insert(fortran ? order.begin() : order.end(), i);
  }
  at::Tensor bytes =
      tensor.permute(order).contiguous().view(-1).view(at::kByte);
  if (big_endian) bytes = bytes.view({-1, tensor.element_size()}).flip(1);
  const char* kind = tensor.is_signed() ? "i" : "u";
  if (tensor.is_floating_point()) kind = "f";
  return NpyBytes(
      absl::StrCat(big_endian ? ">" : "<", kind, tensor.element_size()),
      "(" + absl::StrJoin(tensor.sizes(), ", ") + ",)",
      {static_cast<const char*>(bytes.data_ptr()), bytes.nbytes()}, fortran);
}

void WriteNpz(const std::filesystem::path& path, const Members& members,
              bool deflate = false) {
  zip_t* const zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : members) {
    const zip_int64_t index =
        zip_file_add(zip, (name + ".npy").c_str(),
                     zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
    zip_set_file_compression(zip, index,
                             deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
  }
  ASSERT_EQ(zip_close(zip), 0);
}

class ArraysTest : public ::testing::Test {
 public:
  absl::StatusOr<at::Tensor> ReadAll(const std::string& name,
                                     std::uint64_t max_bytes = 1 << 20) const {
    ABSL_ASSIGN_OR_RETURN(const ArrayFile file,
                          ArrayFile::Open(path, max_bytes));
    if (!file.Has(name)) return absl::NotFoundError(name);
    ABSL_ASSIGN_OR_RETURN(const SourcedArray array, file.Read(name));
    if (array.holds_strings()) return absl::InvalidArgumentError("strings");
    return ReadRows(array, at::arange(array.rows()));
  }

  auto Load(const Members& members, std::string_view fields = "",
            const SplitPlan& plan = {.val_fraction = 0,
                                     .test_fraction = 0}) const {
    WriteNpz(path, members);
    return CreateData<DataModule>("arrays", path, fields, plan);
  }

  static TensorDict Train(const std::shared_ptr<DataModule>& data) {
    return GatherAll(*data->splits().train);
  }

  const std::filesystem::path path = NewTestFolder() / "data";
  const at::Tensor x = at::arange(8.0).view({4, 2});
  const std::string y = Npy(at::tensor({10, -1, 10, 9}));
};

TEST_F(ArraysTest, RandomArraysReadBackInEveryLayoutAndFormat) {
  std::mt19937 random(1);
  const at::ScalarType types[] = {
      at::kByte, at::kChar,   at::kShort, at::kUInt16, at::kInt,   at::kUInt32,
      at::kLong, at::kUInt64, at::kHalf,  at::kFloat,  at::kDouble};
  for (int round = 0; round < 132; ++round) {
    std::vector<std::int64_t> shape(1 + random() % 4);
    for (std::int64_t& size : shape) size = 1 + random() % 4;
    const at::Tensor tensor = at::randint(100, shape).to(types[round % 11]);
    const std::string npy = Npy(tensor, random() % 2 == 0, random() % 2 == 0);
    const std::string name = round % 3 == 0 ? "" : "a";
    if (name.empty()) {
      WriteTestFile(path, npy);
    } else {
      WriteNpz(path, {{"", y}, {name, npy}}, round % 3 == 1);
    }
    const at::Tensor read = OrThrow(ReadAll(name));
    ASSERT_EQ(read.scalar_type(), tensor.scalar_type());
    ASSERT_TRUE(read.equal(tensor)) << round;
  }
}

TEST_F(ArraysTest, DamageGivesAnErrorOrAnArrayWithinTheFile) {
  std::mt19937 random(2);
  const std::string npy = Npy(x, true, true);
  for (std::size_t size = 0; size < npy.size(); ++size) {
    ASSERT_FALSE(ParseNpy(npy.substr(0, size)).ok()) << size;
  }
  for (const bool deflate : {false, true}) {
    WriteNpz(path, {{"x", npy}}, deflate);
    const std::string sound = ReadTestFile(path);
    for (int round = 0; round < 400; ++round) {
      std::string bytes = sound;
      bytes[random() % bytes.size()] ^= 1 << random() % 8;
      WriteTestFile(path, bytes);
      const absl::StatusOr<at::Tensor> read = ReadAll("x");
      if (!read.ok()) continue;
      ASSERT_EQ(read->nbytes(), x.nbytes());
      ASSERT_TRUE(!deflate || read->equal(x));
    }
  }
}

TEST_F(ArraysTest, SaysWhyAFileIsRefused) {
  for (const auto& [bytes, cause] :
       {std::pair("a,b\n1,2"s, "data: is not a .npy, .npz or safetensors"),
        {NpyBytes("|O", "(1,)", "pickle"), "pickled Python objects"},
        {NpyBytes("<c8", "(1,)", "12345678"), "the type <c8"},
        {NpyBytes("<f4", "(4611686018427387904,)", ""), "damaged"},
        {NpyBytes("<f4", "(1L, 1L)", "12345"), "goes on after"},
        {NpyBytes("<f4", "()", "1234"), "has no rows"},
        {NpyBytes("<f4", "(0, 3)", ""), "has no rows"}}) {
    WriteTestFile(path, bytes);
    EXPECT_THAT(ReadAll(""), FailsWith(HasSubstr(cause)));
  }
  const Members zeros = {{"x", Npy(at::zeros({1000}))}};
  WriteNpz(path, zeros, true);
  EXPECT_THAT(ReadAll("x", 100), FailsWith(HasSubstr("max_unpacked_bytes")));
  WriteNpz(path, zeros, false);
  EXPECT_OK(ReadAll("x", 100));
}

TEST_F(ArraysTest, MapsSafetensorsWithTargetsInAnotherFile) {
  const std::string inputs = path.string() + ".safetensors";
  OrThrow(WriteWeights({.tensors = {{"any", x.to(at::kBFloat16)}}}, inputs));
  WriteTestFile(path, y);
  const SplitPlan plan = {.val_fraction = 0, .test_fraction = 0};
  EXPECT_THAT(CreateData<DataModule>("arrays", inputs, "", plan),
              FailsWith(HasSubstr("set target_path")));
  const auto data = OrThrow(CreateData<DataModule>(
      "arrays", inputs, "target_path: '" + path.string() + "'", plan));
  EXPECT_THAT(data->spec().class_names, ElementsAre("-1", "9", "10"));
  EXPECT_TRUE(Train(data).at("input").equal(x));
  EXPECT_TRUE(
      Train(data).at("target").equal(at::tensor({2, 0, 2, 1}, at::kLong)));
}

TEST_F(ArraysTest, TakesStringsAsClassesAndFindsATestSet) {
  const auto data = OrThrow(
      Load({{"X_train", Npy(x)},
            {"y_train", NpyBytes("|S3", "(4,)", "dogox\0dog\xc3\xa9\0"s)},
            {"X_test", Npy(x.slice(0, 3))},
            {"y_test", NpyBytes(">U2", "(1, 1)", "\0\0\0\xe9\0\0\0\0"s)}},
           "", {.val_fraction = 0}));
  EXPECT_THAT(data->spec().class_names, ElementsAre("dog", "ox", "é"));
  EXPECT_EQ(data->splits().train->size(), 4);
  EXPECT_EQ(GatherAll(*data->splits().test).at("target").item<int>(), 2);
}

TEST_F(ArraysTest, ShapesAndScalesBytes) {
  const at::Tensor pixels = at::arange(48).to(at::kByte).view({4, 2, 2, 3});
  const Members members = {{"images", Npy(pixels)}, {"labels", y}};
  EXPECT_TRUE(Train(OrThrow(Load(members, "channels_last: true")))
                  .at("input")
                  .equal(pixels.permute({0, 3, 1, 2}) / 255));
  EXPECT_TRUE(Train(OrThrow(Load(members, "shape: 12 divisor: 2")))
                  .at("input")
                  .equal(pixels.flatten(1) / 2));
  EXPECT_THAT(Load(members, "shape: 11"), FailsWith(HasSubstr("[2, 2, 3]")));
}

TEST_F(ArraysTest, StandardisingLeavesPaddingOut) {
  const at::Tensor padded =
      at::tensor({1.0, 3.0, -999.0, 1.0, -999.0, -999.0, 3.0, 1.0, 3.0});
  const at::Tensor input =
      Train(OrThrow(Load({{"x", Npy(padded.view({3, 3, 1}))},
                          {"y", Npy(at::tensor({0, 1, 0}))},
                          {"lengths", Npy(at::tensor({2, 1, 3}))}},
                         "standardize: true")))
          .at("input");
  EXPECT_TRUE(input[2].flatten().equal(at::tensor({1.0, -1.0, 1.0})));
}

TEST_F(ArraysTest, ARowKeepsItsKeyInAnotherTypeOfNumber) {
  const at::Tensor inputs = at::arange(80, at::kDouble).view({40, 2}) / 7;
  const auto keys_of = [&](const at::Tensor& values) {
    const auto record = std::make_shared<SplitRecord>();
    OrThrow(Load({{"x", Npy(values)}, {"y", Npy(inputs)}}, "",
                 {.history = {.drawn = record}}));
    return record->keys;
  };
  ASSERT_EQ(keys_of(inputs).size(), 40);
  EXPECT_EQ(keys_of(inputs), keys_of(inputs.to(at::kFloat)));
  EXPECT_NE(keys_of(inputs + 1e9), keys_of(inputs + 1e9 + 1));
}

TEST_F(ArraysTest, FitsToTheTrainingSplitAndReusesThat) {
  const at::Tensor wide = at::arange(40, at::kDouble).square() + 1e9;
  const at::Tensor inputs = at::stack({wide, at::ones_like(wide)}, 1);
  const auto data = OrThrow(
      Load({{"x", Npy(inputs)}, {"y", Npy(wide)}}, "standardize: true", {}));
  const TensorDict train = Train(data);
  const auto [deviation, mean] = at::std_mean(train.at("input"), 0, false);
  EXPECT_TRUE(mean.allclose(at::zeros_like(mean)));
  EXPECT_TRUE(deviation.allclose(at::tensor({1.0, 0.0}, at::kDouble)));
  const at::Tensor& targets = train.at("target");
  EXPECT_THAT(targets.sizes(), ElementsAre(28, 1));
  EXPECT_THAT(data->spec().target_means,
              ElementsAre(DoubleNear(targets.mean().item<double>(), 1e-5)));
  EXPECT_THAT(data->spec().target_deviations,
              ElementsAre(DoubleNear(targets.std(false).item<double>(), 1e-5)));

  const auto fitted = FittedOf(*data);
  const Members one = {
      {"x", Npy(at::cat({targets, targets * 0 + 1}, 1)[3].unsqueeze(0))},
      {"y", Npy(at::ones({1}))}};
  const at::Tensor expected = train.at("input").slice(0, 3, 4);
  const SplitPlan plan = {
      .val_fraction = 0, .test_fraction = 0, .fitted = fitted};
  EXPECT_TRUE(Train(OrThrow(Load(one, "", plan))).at("input").equal(expected));
  WriteTestFile(path, one.at("x"));
  EXPECT_TRUE(GatherAll(*OrThrow(CreateData<NewInputs>("arrays", path,
                                                       "input: 'x'", *fitted)))
                  .at("input")
                  .equal(expected));
  WriteTestFile(path, y);
  EXPECT_THAT(CreateData<NewInputs>("arrays", path, "", *fitted),
              FailsWith(HasSubstr("a training sample has [2]")));
}

TEST_F(ArraysTest, NewInputsOfAnotherTypeNeedADivisor) {
  const std::string bytes = Npy(x.to(at::kByte));
  for (const auto& [trained, fields, other, divisor] :
       {std::tuple(bytes, "", Npy(x / 255), "divisor: 1"),
        {Npy(x / 2), "", bytes, "divisor: 2"},
        {Npy(x / 2), "standardize: true", bytes, "divisor: 2"}}) {
    const auto data = OrThrow(Load({{"x", trained}, {"y", y}}, fields));
    const at::Tensor expected = Train(data).at("input");
    const auto fitted = FittedOf(*data);
    WriteTestFile(path, other);
    EXPECT_THAT(CreateData<NewInputs>("arrays", path, "", *fitted),
                FailsWith(HasSubstr("set divisor")));
    EXPECT_TRUE(GatherAll(*OrThrow(CreateData<NewInputs>("arrays", path,
                                                         divisor, *fitted)))
                    .at("input")
                    .allclose(expected));
    std::filesystem::remove(path);
  }
}

TEST_F(ArraysTest, UsesAValidationSet) {
  for (const std::string suffix : {"_train", ""}) {
    const DataSplits splits = OrThrow(Load({{"x" + suffix, Npy(x)},
                                            {"y" + suffix, y},
                                            {"x_val", Npy(x + 1)},
                                            {"y_val", y}},
                                           "", {}))
                                  ->splits();
    EXPECT_TRUE(GatherAll(*splits.train).at("input").equal(x));
    EXPECT_TRUE(GatherAll(*splits.val).at("input").equal(x + 1));
    EXPECT_EQ(splits.test, nullptr);
  }
}

TEST_F(ArraysTest, AnMlpLearnsSeveralTargetsInTheirUnits) {
  at::manual_seed(1);
  const at::Tensor inputs = at::randn({64, 2});
  const at::Tensor targets = inputs.flip(1) * 50 + 1000;
  const auto data = OrThrow(Load({{"x", Npy(inputs)}, {"y", Npy(targets)}}));
  const auto model = OrThrow(Registry<Model>::Global().Create(
      OrThrow(ParseConfig<ModelConfig>("[sconce.mlp] {}")), data->spec()));
  const TensorDict batch = Train(data);
  for (int step = 0; step < 60; ++step) {
    model->zero_grad();
    model->ComputeLoss(batch, model->forward(batch)).value.backward();
    for (const at::Tensor& weight : model->parameters())
      weight.detach().sub_(weight.grad(), 0.3);
  }
  EXPECT_TRUE(model->forward(batch).at("prediction").allclose(targets, 0, 0.1));
}

TEST_F(ArraysTest, ZerosAndOnesAreClassesOrLabels) {
  const at::Tensor classes = at::tensor({2, 0, 2, 1}, at::kLong);
  at::Tensor matrix = at::one_hot(classes).to(at::kFloat);
  const auto one_hot = OrThrow(Load({{"x", Npy(x)}, {"y", Npy(matrix)}}));
  EXPECT_TRUE(Train(one_hot).at("target").equal(classes));
  EXPECT_EQ(one_hot->spec().input_kind, InputKind::kFeatures);
  EXPECT_THAT(one_hot->spec().class_counts, ElementsAre(1, 1, 2));
  EXPECT_EQ(OrThrow(Load({{"x", Npy(x)}, {"y", Npy(matrix.select(1, 2))}}))
                ->spec()
                .num_classes,
            2);

  matrix[0][0] = 1;
  const Members members = {{"x", Npy(x)}, {"y", Npy(matrix.to(at::kByte))}};
  const auto labels = OrThrow(Load(members));
  EXPECT_TRUE(labels->spec().multi_label);
  EXPECT_TRUE(Train(labels).at("target").equal(matrix));
  EXPECT_THAT(labels->spec().class_counts, ElementsAre(2, 1, 2));
  EXPECT_EQ(labels->spec().counted_samples, 4);
  EXPECT_EQ(OrThrow(Load(members, "task: REGRESSION"))->spec().num_classes, 0);
  EXPECT_THAT(Load({{"x", Npy(x)}, {"y", Npy(x)}}, "task: MULTI_LABEL"),
              FailsWith(HasSubstr("row 1 holds something else than 0 and 1")));
}

TEST_F(ArraysTest, MasksHaveAClassForEachPixel) {
  const std::string images = Npy(at::rand({2, 1, 2, 3}));
  const at::Tensor classes = at::arange(12).view({2, 2, 3}) % 2;
  const auto data =
      OrThrow(Load({{"images", images},
                    {"masks", Npy(classes.unsqueeze(3).to(at::kByte) * 255)}}));
  EXPECT_THAT(data->spec().class_names, ElementsAre("0", "255"));
  EXPECT_THAT(data->spec().target_shape, ElementsAre(2, 3));
  EXPECT_EQ(data->spec().input_kind, InputKind::kImage);
  EXPECT_TRUE(Train(data).at("target").equal(classes));

  classes[0][0][0] = 255;
  const Members bordered = {{"x", images}, {"y", Npy(classes)}};
  EXPECT_THAT(Load(bordered), FailsWith(HasSubstr("set ignore_index")));
  EXPECT_EQ(OrThrow(Load(bordered, "ignore_index: -1"))->spec().num_classes, 3);
  const auto ignoring = OrThrow(Load(bordered, "ignore_index: 255"));
  EXPECT_EQ(Train(ignoring).at("target")[0][0][0].item<int>(), -100);
  EXPECT_THAT(ignoring->spec().class_counts, ElementsAre(5, 6));
}

TEST_F(ArraysTest, TokensBringTheirMasksAndAClassForEach) {
  const at::Tensor ids =
      at::tensor({5, 6, 0, 7, 200, 9}, at::kLong).view({2, 3});
  const at::Tensor mask = ids.ne(0).to(at::kLong);
  const at::Tensor tags =
      at::tensor({3, 0, -100, 1, 1, 0}, at::kLong).view({2, 3});
  Members members = {{"input_ids", Npy(ids.to(at::kByte))},
                     {"attention_mask", Npy(mask.to(at::kFloat))},
                     {"token_type_ids", Npy(mask.flip(0))},
                     {"labels", Npy(tags)},
                     {"weight", Npy(at::ones({2}))}};
  ::testing::internal::CaptureStderr();
  const auto data = OrThrow(Load(members));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("left out \"weight\";"));
  EXPECT_EQ(data->spec().vocabulary_size, 201);
  EXPECT_EQ(data->spec().num_classes, 4);
  const TensorDict batch = Train(data);
  for (const auto& [name, expected] :
       TensorDict{{"input", ids},
                  {"attention_mask", mask},
                  {"token_type_ids", mask.flip(0)},
                  {"target", tags}}) {
    EXPECT_EQ(batch.at(name).scalar_type(), at::kLong);
    EXPECT_TRUE(batch.at(name).equal(expected)) << name;
  }
  EXPECT_TRUE(Train(OrThrow(Load(members, "extra_inputs: 'weight'")))
                  .contains("weight"));
  EXPECT_THAT(Load(members, "extra_inputs: 'age'"),
              FailsWith(HasSubstr("has no \"age\"")));

  const auto digest = [&] {
    return IdentifySamples(*OrThrow(Load(members))->splits().train)
        .content.digest;
  };
  const std::uint64_t before = digest();
  members["attention_mask"] = Npy(at::ones({2, 3}));
  EXPECT_NE(digest(), before);

  members["val_input_ids"] = members["input_ids"];
  members["val_labels"] = members["labels"];
  EXPECT_THAT(Load(members), FailsWith(HasSubstr("has no \"attention_mask\"")));

  const Members plain = {{"x", Npy(ids)}, {"y", Npy(tags)}};
  EXPECT_THAT(Load(plain), FailsWith(HasSubstr("TOKEN_CLASSIFICATION")));
  EXPECT_TRUE(Train(OrThrow(Load(plain, "padding_token: 0")))
                  .at("attention_mask")
                  .equal(mask));
}

TEST_F(ArraysTest, NewInputsNeedTheMasksThatTrainingHad) {
  const at::Tensor ids = at::arange(8).view({4, 2});
  Members members = {
      {"x", Npy(ids)}, {"attention_mask", Npy(ids % 2)}, {"y", y}};
  FittedData fitted = *FittedOf(*OrThrow(Load(members)));
  const auto read = [&] {
    WriteNpz(path, members);
    return CreateData<NewInputs>("arrays", path, "", fitted);
  };
  members = {{"x", Npy(ids.t())}, {"attention_mask", Npy(ids.t() % 2)}};
  EXPECT_TRUE(
      GatherAll(*OrThrow(read())).at("attention_mask").equal(ids.t() % 2));
  members.erase("attention_mask");
  EXPECT_THAT(read(), FailsWith(HasSubstr("set padding_token")));

  // A run of format version 1 was trained without them.
  fitted = {.spec = {.input_shape = {2}, .num_classes = 3},
            .format_version = 1};
  members = {{"x", Npy(ids)}, {"attention_mask", Npy(ids % 2)}};
  EXPECT_THAT(GatherAll(*OrThrow(read())).names(), ElementsAre("input"));
}

TEST_F(ArraysTest, RandomRowsOfALargeFileReadOnlyTheirPages) {
  constexpr std::int64_t kRows = 1 << 18;
  constexpr std::int64_t kRowBytes = 1024;
  const std::string header =
      NpyBytes("|u1", absl::StrCat("(", kRows, ", ", kRowBytes, ")"), "");
  WriteTestFile(path, header);
  // A hole's pages are read into memory as any others are.
  std::filesystem::resize_file(path, header.size() + kRows * kRowBytes);
  const SourcedArray array =
      OrThrow(OrThrow(ArrayFile::Open(path, 1)).Read(""));
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const auto pages_in_memory = [&] {
    std::vector<unsigned char> pages(array.bytes.size() / page);
    EXPECT_EQ(mincore(const_cast<char*>(array.bytes.data() - header.size()),
                      pages.size() * page, pages.data()),
              0);
    return std::ranges::count_if(pages, [](int bits) { return bits % 2 == 1; });
  };
  const auto before = pages_in_memory();
  at::manual_seed(1);
  ReadRows(array, at::randint(kRows / 4, kRows, {100}, at::kLong));
  EXPECT_LE(pages_in_memory() - before, 200);
}

TEST_F(ArraysTest, NamesWhatIsAmbiguousOrWrong) {
  EXPECT_THAT(Load({{"a", Npy(x)}, {"b", y}}),
              FailsWith(HasSubstr("set input to one of \"a\", \"b\"")));
  EXPECT_THAT(Load({{"x", Npy(x.t())}, {"y", y}}),
              FailsWith(HasSubstr("\"y\": has 4 rows")));
  const std::string many = Npy(at::arange(30));
  const Members counts = {{"x", many}, {"y", many}};
  EXPECT_THAT(Load(counts), FailsWith(HasSubstr("set task")));
  EXPECT_EQ(OrThrow(Load(counts, "task: CLASSIFICATION"))->spec().num_classes,
            30);
  EXPECT_THAT(OrThrow(Load(counts, "task: REGRESSION"))->spec().target_names,
              ElementsAre("target"));
  EXPECT_THAT(Load({{"x", y}, {"y", Npy(x)}}, "task: CLASSIFICATION"),
              FailsWith(HasSubstr("row 1 is neither one class nor one-hot")));
  const std::string holed = Npy(at::tensor({1.F, 2.F, NAN, 4.F}));
  EXPECT_THAT(Load({{"x", y}, {"y", Npy(at::tensor({1.F, 2.F, 2.5F, 4.F}))}},
                   "task: CLASSIFICATION"),
              FailsWith(HasSubstr("row 2 is not a whole number")));
  EXPECT_THAT(Load({{"x", holed}, {"y", y}}),
              FailsWith(HasSubstr("data: \"x\": row 2 holds NaN")));
}

}  // namespace
}  // namespace sconce::internal
