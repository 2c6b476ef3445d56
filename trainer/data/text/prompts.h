#ifndef SCONCE_TRAINER_DATA_TEXT_PROMPTS_H_
#define SCONCE_TRAINER_DATA_TEXT_PROMPTS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce::internal {

// Returns a file's text in UTF-8, for the run that has `fitted`, or for a new
// one if that is null. Errors name the path.
absl::StatusOr<std::string> ReadText(const std::string& path,
                                     const std::string& encoding,
                                     const FittedData* fitted);

// Rows of token ids to continue, of any lengths.
class Prompts : public NewInputs {
 public:
  // Turns a prompt into ids. Its errors start with "line N: ".
  using Encoder = absl::FunctionRef<absl::StatusOr<at::Tensor>(
      std::string_view prompt, std::int64_t line)>;

  // Takes `prompt`, or if that is empty, each line of `path` that is not.
  absl::Status Read(std::string_view prompt, const std::string& path,
                    const std::string& encoding, const FittedData& fitted,
                    Encoder encode);

  std::int64_t size() const override { return std::ssize(rows_); }
  bool ragged() const override { return true; }
  TensorDict Gather(const BatchRequest& request) override;

 private:
  std::vector<at::Tensor> rows_;
};

// Refuses a prompt in the config of training data.
absl::Status CheckNoPrompt(std::string_view prompt);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TEXT_PROMPTS_H_
