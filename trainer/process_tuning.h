#ifndef SCONCE_TRAINER_PROCESS_TUNING_H_
#define SCONCE_TRAINER_PROCESS_TUNING_H_

namespace sconce {

// Makes two process-wide settings that speed up training on the CPU. Call it
// first in `main`, since only threads that start later inherit the second.
//
// - Freed memory stays with the process, so that a step's large tensors do not
//   come from the kernel page by page. Resident memory stays at its peak. The
//   heap asks for transparent huge pages, and tensors get an allocator that
//   leaves fewer holes in it.
// - Denormal numbers, which slow arithmetic many times over, become zero.
void TuneProcessForTraining();

}  // namespace sconce

#endif  // SCONCE_TRAINER_PROCESS_TUNING_H_
