#include <cmath>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Rows(const std::string& header,
                 const std::function<std::string(int)>& row) {
  std::string text = header + "\n";
  for (int i = 0; i < 100; ++i) text += row(i) + "\n";
  return text;
}

TensorDict All(Dataset& dataset) {
  return dataset.Gather({.indices = at::arange(dataset.size())});
}

FittedData FittedOf(const DataModule& data) {
  return {data.spec(), data.Preprocessing()};
}

class TableTest : public testing::Test {
 public:
  DataConfig Write(const std::string& text, const std::string& options) {
    WriteTestFile(path, text);
    return OrThrow(ParseConfig<DataConfig>(absl::StrCat(
        "table { path: '", path.string(), "' ",
        options.starts_with("target") ? "" : "target: 'y' ", options, "}")));
  }

  auto Load(const std::string& text, const std::string& options = "",
            const SplitPlan& plan = {.val_fraction = 0, .test_fraction = 0}) {
    return Registry<DataModule>::Global().Create(Write(text, options), plan);
  }

  absl::StatusOr<at::Tensor> Inputs(const DataModule& data,
                                    const std::string& text,
                                    const std::string& options = "") {
    ABSL_ASSIGN_OR_RETURN(const auto inputs,
                          Registry<NewInputs>::Global().Create(
                              Write(text, options), FittedOf(data)));
    return All(*inputs).at("input");
  }

  static std::string LogOf(const std::function<void()>& action) {
    testing::internal::CaptureStderr();
    EXPECT_OK(CatchAsStatus(action));
    return testing::internal::GetCapturedStderr();
  }

  const std::filesystem::path path = NewTestFolder() / "table.csv";
};

TEST_F(TableTest, TextIsClassesAndNumbersAreQuantities) {
  const auto classes = OrThrow(Load("x,y\n1,dog\n2,cat\n3,Dog.\n4,dog\n5,NA"));
  EXPECT_THAT(classes->spec().class_names, ElementsAre("cat", "dog"));
  EXPECT_TRUE(All(*classes->splits().train)
                  .at("target")
                  .equal(at::tensor({1L, 0L, 1L, 1L})));
  EXPECT_EQ(OrThrow(Load("x,y\n1,aa\n2,Aa", "exact_categories: true"))
                ->spec()
                .num_classes,
            2);

  const std::string numbers = "x,y\n1,10\n2,2.0\n3,2\n4,10";
  const auto quantities = OrThrow(Load(numbers));
  EXPECT_THAT(quantities->spec().target_names, ElementsAre("y"));
  EXPECT_THAT(quantities->spec().target_means,
              ElementsAre(testing::DoubleEq(6)));
  EXPECT_THAT(quantities->spec().target_deviations,
              ElementsAre(testing::DoubleEq(4)));
  EXPECT_TRUE(All(*quantities->splits().train)
                  .at("target")
                  .equal(at::tensor({10.F, 2.F, 2.F, 10.F}).unsqueeze(1)));
  EXPECT_THAT(
      OrThrow(Load(numbers, "task: CLASSIFICATION"))->spec().class_names,
      ElementsAre("2", "10"));
}

TEST_F(TableTest, HeldOutRowsDoNotChangeThePreprocessing) {
  const SplitPlan plan = {.seed = 3};
  const auto row = [](int i) {
    return absl::StrCat(i, ",", i % 7, ",", i % 2 ? "a" : "b");
  };
  const auto clean = OrThrow(Load(Rows("y,x,c", row), "", plan));
  const at::Tensor trained = All(*clean->splits().train).at("target");
  const auto changed = OrThrow(
      Load(Rows("y,x,c",
                [&](int i) {
                  return trained.eq(i).any().item<bool>()
                             ? row(i)
                             : absl::StrCat("900,", i % 2 ? "1e6" : "", ",new");
                }),
           "", plan));
  EXPECT_EQ(changed->Preprocessing().metadata, clean->Preprocessing().metadata);
  EXPECT_EQ(changed->spec().target_means, clean->spec().target_means);
}

TEST_F(TableTest, LeavesOutWhatCannotHelp) {
  const std::string text =
      Rows("y,x,row,UserId,name,Notes,same,none,leak", [](int i) {
        return absl::StrCat(i % 3, ",", i % 7, ",", i, ",", i * i, ",n", i,
                            ",seen on day ", i % 9, ",1,,", i % 3);
      });
  EXPECT_THAT(OrThrow(Load(text, "drop: 'LEAK'"))->spec().input_shape,
              ElementsAre(1));
  EXPECT_THAT(
      OrThrow(
          Load(text,
               "numeric: 'row' categorical: ['x', 'notes'] max_categories: 8"))
          ->spec()
          .input_shape,
      ElementsAre(1 + 7 + 8 + 1));
}

TEST_F(TableTest, AnOutlierSwampsNothing) {
  const auto data = OrThrow(Load(Rows("y,x", [](int i) {
    return absl::StrCat("1,", i == 0 ? 1e30 : i % 10);
  })));
  const at::Tensor input = All(*data->splits().train).at("input");
  EXPECT_LT(input.max().item<float>(), 100);
  EXPECT_NEAR(input.slice(0, 1).std().item<float>(), 1, 0.2);
}

TEST_F(TableTest, NewInputsMayBeWrittenAnotherWay) {
  const auto data =
      OrThrow(Load("y;mass;color;date\na;1,5;red;13/01/2024\nb;1.250;blue;01/"
                   "02/2024\nb;;red;14/02/2024"));
  const at::Tensor trained = All(*data->splits().train).at("input");
  for (const char* text : {"mass;color;date\n1.250;blue;01/02/2024",
                           "Date,extra,COLOR, Mass\n2024-02-01,z,Blue,1250.0",
                           "y\tcolor\tdate\tmass\n\tblue\t45323\t1250"}) {
    EXPECT_TRUE(OrThrow(Inputs(*data, text)).equal(trained.slice(0, 1, 2)))
        << text;
  }
  const at::Tensor unseen =
      OrThrow(Inputs(*data, "mass,color,date\n1250,green,1 Feb 2024"));
  EXPECT_EQ((trained[1] - unseen).sum().item<float>(), 1);
  EXPECT_THAT(Inputs(*data, "mass,colour,date\n1,red,"),
              FailsWith(HasSubstr("did you mean colour")));
}

TEST_F(TableTest, NewInputsFollowASetFieldAndThenTheTrainingFile) {
  const auto data = OrThrow(Load("a;y\n5.000;1,5\n2.000;2,5"));
  const at::Tensor expected = OrThrow(Inputs(*data, "a\n5000"));
  EXPECT_TRUE(OrThrow(Inputs(*data, "a\n5.000")).equal(expected));
  const std::string commas = "id,a\n1,5.000";
  EXPECT_TRUE(OrThrow(Inputs(*data, commas, "decimal: COMMA")).equal(expected));
  EXPECT_THAT(LogOf([&] { OrThrow(Inputs(*data, commas)); }),
              HasSubstr("decimal point, unlike the training file"));

  const auto dated = OrThrow(Load("d,y\n01/13/2010,1\n03/20/2010,2"));
  const std::string mixed = "d\n02/01/2010\n13/01/2010";
  EXPECT_THAT(
      Inputs(*dated, mixed, "date_order: MONTH_FIRST"),
      FailsWith(AllOf(HasSubstr("line 3"), HasSubstr("data.date_order"))));
  EXPECT_THAT(LogOf([&] { OrThrow(Inputs(*dated, mixed)); }),
              HasSubstr("day first, unlike the training file"));
}

TEST_F(TableTest, SaysWhatEachColumnIsReadAs) {
  EXPECT_THAT(
      LogOf([&] {
        OrThrow(Load("y,x,zip,day\n1,1,501,20240101\n2,5,902,20240301"));
      }),
      AllOf(HasSubstr("numbers: \"x\""), HasSubstr("categories: \"zip\""),
            HasSubstr("dates: \"day\"")));
}

TEST_F(TableTest, WarnsOfNewRowsOfEmptyCells) {
  const auto data = OrThrow(Load("y,a,b\n1,1,2\n2,3,5"));
  EXPECT_THAT(LogOf([&] {
                EXPECT_EQ(
                    OrThrow(Inputs(*data, ",\na,b\n1,2\n\n,\n3,4")).size(0), 3);
              }),
              HasSubstr("missing in 1 row, first at line 5"));
  EXPECT_THAT(Inputs(*data, "a,b\n1,\n2,"),
              FailsWith(HasSubstr("\"b\" has no value")));
}

TEST_F(TableTest, EveryNewRowIsKept) {
  const auto data = OrThrow(Load("y,a,b\n1,1,2\n2,3,5"));
  const std::string text = "y,a,b\n,NA,NA\n1,many,2\n7\n1,2,3";
  EXPECT_THAT(Inputs(*data, text),
              FailsWith(HasSubstr("table.csv: line 3: \"many\"")));
  EXPECT_EQ(OrThrow(Inputs(*data, text, "skip_bad_rows: true")).size(0), 4);
  EXPECT_EQ(OrThrow(Inputs(*data, "y,a,b\n,1,2\nTotal,1,2")).size(0), 1);
}

TEST_F(TableTest, WithoutAHeaderColumnsAreNumbers) {
  const std::string options = "target: '2' header: false";
  const auto data = OrThrow(Load("1,a,5\n2,b,9", options));
  EXPECT_TRUE(OrThrow(Inputs(*data, "1,5\n2,9", options))
                  .equal(All(*data->splits().train).at("input")));
  EXPECT_THAT(Inputs(*data, "1", options),
              FailsWith(HasSubstr("trained on 3")));
}

TEST_F(TableTest, ATrainedModelKeepsItsPreprocessing) {
  const auto data = OrThrow(Load("y,x\na,1\nb,2\nb,7"));
  const SplitPlan plan = {
      .val_fraction = 0,
      .test_fraction = 0,
      .fitted = std::make_shared<FittedData>(FittedOf(*data))};
  const TensorDict again =
      All(*OrThrow(Load("x,y\n7,b", "", plan))->splits().train);
  for (const auto& [name, tensor] : All(*data->splits().train)) {
    EXPECT_TRUE(again.at(name).equal(tensor.slice(0, 2))) << name;
  }
  EXPECT_THAT(Load("x,y\n7,c", "", plan),
              FailsWith(AllOf(HasSubstr("line 2"), HasSubstr("class \"c\""))));
}

TEST_F(TableTest, ZeroAndOneAndCodesAreClasses) {
  const std::string text = "x,y\n1,1.0\n2,0\n3,1\n4,-";
  const auto data = OrThrow(Load(text));
  EXPECT_THAT(data->spec().class_names, ElementsAre("0", "1"));
  EXPECT_THAT(data->spec().class_counts, ElementsAre(1, 2));
  EXPECT_EQ(data->spec().input_kind, InputKind::kFeatures);
  EXPECT_EQ(OrThrow(Load(text, "task: REGRESSION"))->spec().num_classes, 0);
  EXPECT_THAT(OrThrow(Load("x,y\n1,042\n2,007"))->spec().class_names,
              ElementsAre("007", "042"));
  // A later reading knows the same samples.
  const auto again =
      OrThrow(Load(text, "",
                   {.val_fraction = 0,
                    .test_fraction = 0,
                    .fitted = std::make_shared<FittedData>(FittedOf(*data))}));
  EXPECT_EQ(internal::FingerprintOf(*again).digest,
            internal::FingerprintOf(*data).digest);
}

TEST_F(TableTest, CommonSpellingsAreNotMerged) {
  for (const std::vector<std::string>& classes :
       {std::vector<std::string>{"AA", "aa", "2"}, {"1.1", "1.10", "2"}}) {
    const std::string text = Rows(
        "x,y", [&](int i) { return absl::StrCat(i % 7, ",", classes[i % 3]); });
    EXPECT_THAT(Load(text, "task: CLASSIFICATION"),
                FailsWith(AllOf(HasSubstr("line 3"),
                                HasSubstr("data.exact_categories"))));
    EXPECT_EQ(OrThrow(Load(text, "task: CLASSIFICATION exact_categories: true"))
                  ->spec()
                  .num_classes,
              3);
    EXPECT_EQ(OrThrow(Load(text, "task: CLASSIFICATION merge_spellings: true"))
                  ->spec()
                  .num_classes,
              2);
    EXPECT_THAT(
        OrThrow(Load(text, "target: 'x' categorical: 'y'"))->spec().input_shape,
        ElementsAre(3));
  }
}

TEST_F(TableTest, ClassesKeepTheirNames) {
  EXPECT_THAT(
      OrThrow(Load("x,y\n1,\"two\nlines\"\n2,a  b"))->spec().class_names,
      ElementsAre("a  b", "two\nlines"));
}

TEST_F(TableTest, ACounterIsKeptUnlessItsNameSaysSo) {
  for (const auto& [name, inputs] : {std::pair("dose", 2),
                                     {"Unnamed: 0", 1},
                                     {"#", 1},
                                     {"index", 1},
                                     {"id", 1}}) {
    const std::string text = Rows(absl::StrCat(name, ",x,y"), [](int i) {
      return absl::StrCat(i + 1, ",", i % 7, ",", i % 5);
    });
    EXPECT_THAT(OrThrow(Load(text))->spec().input_shape, ElementsAre(inputs))
        << name;
  }
}

TEST_F(TableTest, LargeTargetsKeepTheirDigits) {
  const auto data = OrThrow(Load("x,y\n1,1700000001.125\n2,1700000020.001"));
  EXPECT_TRUE(
      All(*data->splits().train)
          .at("target")
          .equal(at::tensor({1700000001.125, 1700000020.001}, at::kDouble)
                     .unsqueeze(1)));
  EXPECT_NEAR(data->spec().target_deviations[0], 9.438, 1e-6);
}

TEST_F(TableTest, AWarmStartsNewTargetKeepsItsDigitsToo) {
  const std::string text = "x,y,t\n1,5,1700000001.125\n2,7,1700000020.001";
  const auto fitted =
      std::make_shared<FittedData>(FittedOf(*OrThrow(Load(text, "drop: 't'"))));
  const auto data = OrThrow(Load(text, "target: 't'",
                                 {.val_fraction = 0,
                                  .test_fraction = 0,
                                  .fitted = fitted,
                                  .warm_start = fitted}));
  EXPECT_EQ(All(*data->splits().train).at("target")[1].item<double>(),
            1700000020.001);
}

TEST_F(TableTest, SeveralTargetsAreQuantitiesOrLabels) {
  const std::string text = "z,x,y,b\n5,1,0,Yes\n7,2,1,no\n9,4,1,yes";
  const auto numbers = OrThrow(Load(text, "extra_targets: 'z'"));
  EXPECT_THAT(numbers->spec().target_names, ElementsAre("y", "z"));
  EXPECT_EQ(numbers->spec().target_means[1], 7);
  EXPECT_TRUE(
      All(*numbers->splits().train)
          .at("target")
          .equal(at::tensor({0.F, 5.F, 1.F, 7.F, 1.F, 9.F}).view({3, 2})));
  EXPECT_TRUE(OrThrow(Inputs(*numbers, "b,x\nyes,1\nno,2\nyes,4"))
                  .equal(All(*numbers->splits().train).at("input")));

  const auto labels = OrThrow(Load(text, "extra_targets: 'b'"));
  EXPECT_TRUE(labels->spec().multi_label);
  EXPECT_THAT(labels->spec().class_names, ElementsAre("y", "b"));
  EXPECT_THAT(labels->spec().class_counts, ElementsAre(2, 2));
  EXPECT_TRUE(
      All(*labels->splits().train)
          .at("target")
          .equal(at::tensor({0.F, 1.F, 1.F, 0.F, 1.F, 1.F}).view({3, 2})));
  EXPECT_THAT(Load(text, "extra_targets: ['b', 'z']"),
              FailsWith(HasSubstr("\"z\" is no label")));
}

TEST_F(TableTest, NamesAColumnThatAloneDecidesTheTarget) {
  const std::string text = Rows("y,price,noise,cents,status,kind", [](int i) {
    const int price = i * i % 101;
    return absl::StrCat(i < 50 ? "a," : "b,", price, ",", i * 37 % 13, ",",
                        100 * price, i < 50 ? ",won," : ",lost,",
                        i % 3 ? "p" : "q");
  });
  for (const auto& [target, column] :
       {std::pair("y", "status"), {"price", "cents"}}) {
    const std::string options = absl::StrCat("target: '", target, "'");
    const std::string log = LogOf([&] { OrThrow(Load(text, options)); });
    EXPECT_THAT(log, HasSubstr(absl::StrCat(column, "\" alone decides")));
    EXPECT_EQ(log.find("alone decides"), log.rfind("alone decides")) << log;
  }
}

TEST_F(TableTest, HeldOutFilesAreScoredWhole) {
  const std::filesystem::path val = path.parent_path() / "val.jsonl";
  const std::filesystem::path test = path.parent_path() / "test.csv";
  WriteTestFile(val, R"({"x": 2, "y": "b"})");
  WriteTestFile(test, "y;x\nnew;9\na;1");
  const std::string options = absl::StrCat(
      "val_path: '", val.string(), "' test_path: '", test.string(), "'");
  const auto data = OrThrow(Load("x,y\n1,a\n2,b\n3,b", options, {}));
  const DataSplits& splits = data->splits();
  EXPECT_THAT(data->spec().class_names, ElementsAre("a", "b", "new"));
  EXPECT_THAT(data->spec().class_counts, ElementsAre(1, 2, 0));
  EXPECT_TRUE(
      All(*splits.val).at("input")[0].equal(All(*splits.train).at("input")[1]));
  EXPECT_TRUE(All(*splits.test).at("target").equal(at::tensor({2L, 0L})));

  WriteTestFile(test, "y;x\nnew;9\na;2");
  EXPECT_NE(
      internal::FingerprintOf(*OrThrow(Load("x,y\n1,a\n2,b\n3,b", options, {})))
          .digest,
      internal::FingerprintOf(*data).digest);
  WriteTestFile(test, "y;x\na;many");
  EXPECT_THAT(Load("x,y\n1,a\n2,b\n3,b", options, {}),
              FailsWith(HasSubstr("test.csv: line 2")));
}

TEST_F(TableTest, EveryFormatGivesTheSameTensors) {
  const std::string stored = "trainer/data/table/testdata/";
  const std::vector<std::string> lines = absl::StrSplit(
      ReadTestFile(stored + "rows.jsonl"), '\n', absl::SkipEmpty());
  std::vector<std::string> parts(10);
  for (std::size_t i = 0; i < lines.size(); ++i)
    parts[i / 6] += lines[i] + "\n";
  for (int i = 0; i < 10; ++i)
    WriteTestFile(path.parent_path() / absl::StrCat(i + 1, ".jsonl"), parts[i]);
  const auto load = [](const std::string& where) {
    return OrThrow(Registry<DataModule>::Global().Create(
        OrThrow(ParseConfig<DataConfig>("table { target: 'y' path: '" + where +
                                        "' }")),
        {.seed = 1}));
  };
  const auto csv = load(stored + "rows.csv");
  for (const std::string& where :
       {stored + "rows.jsonl", stored + "rows.parquet", stored + "part-*",
        path.parent_path().string()}) {
    const auto other = load(where);
    EXPECT_EQ(other->spec().class_names, csv->spec().class_names);
    for (const auto split :
         {&DataSplits::train, &DataSplits::val, &DataSplits::test}) {
      const TensorDict batch = All(*(other->splits().*split));
      for (const auto& [name, tensor] : All(*(csv->splits().*split)))
        EXPECT_TRUE(batch.at(name).equal(tensor)) << where << " " << name;
    }
  }
}

TEST_F(TableTest, RefusesWhatCannotBeLearnt) {
  EXPECT_THAT(Load("y,x\na,1\na,2"), FailsWith(HasSubstr("only one class")));
  EXPECT_THAT(Load("y,x\na,1\nb,1"),
              FailsWith(HasSubstr("no column to learn from")));
  EXPECT_THAT(
      Load(Rows("y,x", [](int i) { return absl::StrCat("n", i, ",", i % 2); })),
      FailsWith(HasSubstr("too many for classes")));
  EXPECT_THAT(Load("y,x\na,1", "task: REGRESSION"),
              FailsWith(HasSubstr("line 2")));
  EXPECT_THAT(Load("y,x\na,1", "drop: 'y'"), FailsWith(HasSubstr("data.drop")));
  EXPECT_THAT(Load("y,x\na,1", "delimiter: '::'"),
              FailsWith(HasSubstr("data.delimiter")));
}

}  // namespace
}  // namespace sconce
