// What the loggers write in a run's folder.

#ifndef SCONCE_TRAINER_LOGGING_FILE_NAMES_H_
#define SCONCE_TRAINER_LOGGING_FILE_NAMES_H_

namespace sconce::internal {

inline constexpr char kMetricsName[] = "metrics.jsonl";
inline constexpr char kSpeedName[] = "speed.jsonl";
inline constexpr char kMlflowRunName[] = "mlflow_run_id";
inline constexpr char kCsvName[] = "metrics.csv";
inline constexpr char kTensorBoardName[] = "tensorboard";
inline constexpr char kLoggedName[] = "logged";
inline constexpr char kLogName[] = "train.log";

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_FILE_NAMES_H_
