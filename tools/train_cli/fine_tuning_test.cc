// `train` on published models and text, from the first command to the export.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/model.h"
#include "sconce/tools/train_cli/run.h"

namespace sconce::train_cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Arguments = std::vector<std::string>;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class FineTuningTest : public testing::Test {
 public:
  // Returns the output, or the errors if there are to be some.
  static std::string Train(const Arguments& arguments, int status = kDone) {
    std::ostringstream out;
    std::ostringstream errors;
    EXPECT_EQ(train_cli::Run(arguments, {out, errors}), status) << errors.str();
    return status == kDone ? out.str() : errors.str();
  }

  // Writes a published model with random weights, and returns the arguments
  // that start from it.
  Arguments Publish(const std::string& type, const std::string& rows) {
    WriteTestFile(base / "config.json", Json({{"model_type", type},
                                              {"vocab_size", 320},
                                              {"hidden_size", 16},
                                              {"num_hidden_layers", 1},
                                              {"num_attention_heads", 2},
                                              {"intermediate_size", 16},
                                              {"max_position_embeddings", 64},
                                              {"n_embd", 16},
                                              {"n_layer", 1},
                                              {"n_head", 2},
                                              {"n_inner", 16},
                                              {"n_positions", 64},
                                              {"eos_token_id", 3},
                                              {"attention_dropout", 0.1},
                                              {"torch_dtype", "bfloat16"}})
                                            .dump());
    WriteTestFile(base / "tokenizer.json",
                  ReadTestFile(fs::path("trainer/data/tokenizer/testdata") /
                               (type == "bert" ? "word_piece" : "byte_level") /
                               "tokenizer.json"));
    WriteTestFile(
        base / "tokenizer_config.json",
        R"({"chat_template": "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}{{ '<s>assistant\n' if add_generation_prompt }}"})");
    const auto family = OrThrow(ParseConfig<ModelConfig>(
        absl::StrCat("[sconce.", type,
                     "] { layers: 1 width: 16 heads: 2 feed_forward_width: 16 "
                     "vocabulary_size: 320 context: 64 }")));
    at::manual_seed(++published);
    const TensorDict weights =
        StateDict(*OrThrow(BuildModule<Model>(family, {})));
    // A frozen base must tell its tokens apart.
    for (const auto& [name, weight] : weights) {
      if (type == "llama" && weight.dim() == 2) weight.detach().normal_(0, 0.3);
    }
    OrThrow(WriteWeights({.tensors = weights}, base / "model.safetensors"));
    const fs::path data =
        folder / (rows.starts_with('{') ? "rows.jsonl" : "rows.csv");
    WriteTestFile(data, rows);
    return {"model={pretrained {name: '" + base.string() + "'}}",
            "data={val_fraction: 0 test_fraction: 0 batch_size: 2 text_table "
            "{path: '" +
                data.string() + "'}}",
            "optimizer={adam {lr: 0.02}}",
            "schedule={}",
            "trainer.max_epochs=1000",
            "trainer.threads=1"};
  }

  int published = 0;
  fs::path folder = NewTestFolder();
  fs::path base = folder / "base";
  std::string run = "--run_dir=" + (folder / "run").string();
  std::string output = "--output=" + (folder / "out").string();
};

TEST_F(FineTuningTest, AClassifierLearnsPredictsWithoutItsBaseAndComesBack) {
  const Arguments start =
      Publish("bert",
              "text,label\nthe cat,pet\n\"a\ndog\",pet\nthe "
              "mat,thing\n12,thing\nunlabelled,\n") +
      Arguments{"data.text=text", "data.target=label"};
  EXPECT_THAT(Train(Arguments{"predict"} + start, kBadInput),
              HasSubstr("fine-tune it first"));
  EXPECT_THAT(Train(start + Arguments{run, "trainer.max_steps=40"}),
              HasSubstr("4 training"));
  const std::string predicted = Train({"predict", run, "data.prompt=the mat"});
  EXPECT_THAT(predicted,
              StartsWith("class,probability_pet,probability_thing\nthing,"));

  Train({"export", run, output, "--format=transformers"});
  const Json config = Json::parse(ReadTestFile(folder / "out/config.json"));
  EXPECT_EQ(config["architectures"][0], "BertForSequenceClassification");
  EXPECT_EQ(config["id2label"]["1"], "thing");
  EXPECT_EQ(config["dtype"], "float32");
  EXPECT_THAT(
      Train({"export", run, output, "--format=transformers"}, kBadInput),
      HasSubstr("exists already"));
  fs::remove_all(base);
  EXPECT_EQ(Train({"predict", run, "data.prompt=the mat"}), predicted);
  EXPECT_EQ(Train(Arguments{"predict"} + start +
                  Arguments{"model.name=" + (folder / "out").string(),
                            "data.prompt=the mat"}),
            predicted);
  EXPECT_THAT(Train({"export", run, output + ".onnx"}),
              AllOf(HasSubstr("attention_mask: int64 [batch, length]"),
                    HasSubstr("probabilities: float [batch, 2]")));
}

TEST_F(FineTuningTest, AChatWithLoraResumesExactlyAndNamesItsBase) {
  const Arguments start =
      Publish("llama", "q,a\ncat?,the mat\ndog?,12\nit?,not\n") +
      Arguments{"data.user=q", "data.assistant=a", "optimizer.lr=0.008",
                "model.lora={rank: 8 dropout: 0.01 also_train: 'lm_head'}"};
  const std::string whole = "--run_dir=" + (folder / "whole").string();
  Train(start + Arguments{whole, "trainer.max_steps=120"});
  Train(start + Arguments{run, "trainer.max_steps=7"});
  Train(start + Arguments{run, "trainer.max_steps=120"});
  EXPECT_EQ(ReadTestFile(folder / "run/model.safetensors"),
            ReadTestFile(folder / "whole/model.safetensors"));
  EXPECT_THAT(
      OrThrow(ReadWeights(folder / "run/model.safetensors")).tensors.names(),
      Each(Not(HasSubstr("proj.weight"))));
  EXPECT_EQ(Train({"predict", run}), "the mat\n12\nnot\n");

  Train({"export", run, output, "--format=peft"});
  EXPECT_THAT(
      OrThrow(ReadWeights(folder / "out/adapter_model.safetensors"))
          .tensors.names(),
      AllOf(
          Contains("base_model.model.model.layers.0.mlp.up_proj.lora_A.weight"),
          Contains("base_model.model.lm_head.weight")));
  Train({"export", run, output + "2", "--format=transformers"});
  EXPECT_EQ(Train(Arguments{"predict"} + start +
                  Arguments{"model.name=" + (folder / "out2").string()}),
            "the mat\n12\nnot\n");

  const std::string next = "--run_dir=" + (folder / "next").string();
  Train(start + Arguments{next, "trainer.max_steps=1", "optimizer.lr=0",
                          "model.weights=" + (folder / "whole").string()});
  fs::remove_all(folder / "whole");
  EXPECT_EQ(Train({"predict", next, "data.prompt=dog?"}), "12\n");

  Publish("llama", "q,a\ncat?,the mat\ndog?,12\nit?,not\n");
  EXPECT_THAT(Train(start + Arguments{run, "trainer.max_steps=121"}, kBadInput),
              HasSubstr("is another or has changed"));
  fs::remove_all(base);
  EXPECT_THAT(Train({"predict", run}, kBadInput),
              HasSubstr("if the model has moved"));
}

TEST_F(FineTuningTest, AdaptersOnARunOutliveItsResultAndKeepTheirStrength) {
  const Arguments start =
      Publish("bert", "t,y\ncat,pet\nthe mat,thing\n") +
      Arguments{"data.text=t", "data.target=y", "data.max_length=9"};
  const std::string first = (folder / "first").string();
  const std::string second = (folder / "second").string();
  Train(start + Arguments{"--run_dir=" + first, "trainer.max_steps=2"});
  Train(start + Arguments{"--run_dir=" + second, "trainer.max_steps=5",
                          "model.weights=" + first, "model.lora.rank=2"});
  const std::string predicted = Train({"predict", "--run_dir=" + second});
  Train(start + Arguments{"--run_dir=" + first, "trainer.max_steps=9"});
  EXPECT_EQ(Train({"predict", "--run_dir=" + second}), predicted);
  Train(start + Arguments{run, "trainer.max_steps=1", "optimizer.lr=0",
                          "model.weights=" + second,
                          "model.lora={rank: 2 alpha: 1}"});
  fs::remove_all(second);
  EXPECT_EQ(Train({"predict", run}), predicted);
  EXPECT_THAT(Train({"predict", run, "data.prompt="}, kBadInput),
              HasSubstr("is empty"));
  EXPECT_THAT(Train({"export", run, output, "--format=peft"}, kBadInput),
              HasSubstr("PEFT would not load"));
  Train({"export", run, output, "--format=transformers"});
  EXPECT_EQ(Json::parse(ReadTestFile(
                folder / "out/tokenizer_config.json"))["model_max_length"],
            9);
}

TEST_F(FineTuningTest, AnExportKeepsTheRunsGenerationAndRefusesToUntie) {
  Train(Publish("gpt2", "q,a\ncat?,the mat\n") +
        Arguments{run, "data.user=q", "data.assistant=a", "trainer.max_steps=1",
                  "model.generate.tokens=3",
                  "model.lora={rank: 2 also_train: '*.wte'}"});
  EXPECT_THAT(Train({"export", run, output, "--format=peft"}, kBadInput),
              HasSubstr("is tied"));
  Train({"export", run, output, "--format=transformers"});
  EXPECT_EQ(Json::parse(ReadTestFile(folder / "out/generation_config.json")),
            Json({{"eos_token_id", 3}, {"max_new_tokens", 3}}));
}

TEST_F(FineTuningTest, WordsAreTagged) {
  const std::string rows = R"({"w": ["the", "cats"], "t": ["O", "PET"]})"
                           "\n"
                           R"({"w": ["dog", "sat"], "t": ["PET", "O"]})";
  Train(Publish("bert", rows) +
        Arguments{run, "data.text=w", "data.target=t", "trainer.max_steps=30"});
  EXPECT_EQ(Train({"predict", run}), "the/O cats/PET\ndog/PET sat/O\n");
}

TEST_F(FineTuningTest, CharactersAreNotTakenForAPublishedModelsTokens) {
  const Arguments start = Publish("llama", std::string(500, 'a'));
  EXPECT_THAT(
      Train(start + Arguments{run, "data={text {path: '" +
                                       (folder / "rows.csv").string() + "'}}"},
            kBadInput),
      HasSubstr("use [sconce.text_table]"));
}

TEST_F(FineTuningTest, ATablesGraphTakesItsColumns) {
  WriteTestFile(folder / "t.csv",
                "x,kind,y\n1.5,a,p\n2.5,b,q\n,a,p\n7,b,q\n3,a,p\n4,b,q\n");
  Train({run,
         "data={val_fraction: 0 test_fraction: 0 table {target: 'y' path: '" +
             (folder / "t.csv").string() + "'}}",
         "trainer.max_steps=1"});
  fs::remove(folder / "t.csv");
  EXPECT_THAT(Train({"export", run, output + ".onnx"}),
              HasSubstr("input: double [batch, 2]"));
  EXPECT_THAT(
      ReadTestFile(folder / "out.onnx"),
      AllOf(HasSubstr(R"("categories":["a","b"])"), HasSubstr(R"(["p","q"])")));
  EXPECT_THAT(
      Train({"export", run, output, "--format=transformers"}, kBadInput),
      HasSubstr("[sconce.pretrained]"));
}

}  // namespace
}  // namespace sconce::train_cli
